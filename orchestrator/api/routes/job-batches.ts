import type { BatchItem } from "../../../core/api/replies/index.ts";
import { DunlinError, invalid } from "../../../core/base/errors.ts";
import { Pacer } from "../../../core/platform/pacer.ts";
import { KeyedMutex } from "../../../core/platform/turns.ts";
import type { Services } from "../framework/context.ts";
import type { AddRoute } from "../framework/operation.ts";
import { NAMESPACE, WAIT } from "../framework/parameters.ts";
import { submitBatch } from "../submit/batch.ts";
import { readBatchBody } from "../submit/batch-body.ts";
import { EXPECTED_JOB_ID, EXPECTED_VERSION, IDEMPOTENCY_KEY } from "../submit/submission.ts";

/** Each batch keeps its body in memory until its last job is stored. */
const BATCHES_AT_ONCE_MAX = 16;
const SLICE_MS = 3;

export function jobBatchRoutes(add: AddRoute, services: Services): void {
  const turns = { pacer: new Pacer(services.clock, SLICE_MS), commits: new KeyedMutex() };
  let running = 0;

  add("POST jobs/batch", {
    id: "submitBatch",
    summary: "Submits many jobs. Each is accepted or refused by itself",
    parameters: [NAMESPACE, IDEMPOTENCY_KEY],
    takes: "jobs",
    reply: "BatchReply",
    async handle(c) {
      // A caller who relies on one of these must not have it ignored.
      for (const { name } of [WAIT, EXPECTED_VERSION, EXPECTED_JOB_ID])
        if (c.req.query(name) !== undefined)
          throw invalid(`A batch takes no ${name}`, "Submit a job by itself to use it.");
      const body = await readBatchBody(c, turns.pacer);
      if (running >= BATCHES_AT_ONCE_MAX)
        throw new DunlinError(
          "ResourceExhausted",
          "Too many batches are being submitted",
          "Try again shortly.",
        );
      running++;
      const items = await submitBatch(services, c, body, turns).finally(() => running--);
      return replyOf(items, turns.pacer);
    },
  });
}

/** Encodes a `BatchReply` item by item, since thousands of errors come to megabytes. */
async function replyOf(items: BatchItem[], pacer: Pacer): Promise<Response> {
  const refused = items.filter((item) => "Error" in item).length;
  const parts = [
    Buffer.from(`{"Accepted":${items.length - refused},"Refused":${refused},"Items":[`),
  ];
  for (const [index, item] of items.entries()) {
    parts.push(Buffer.from((index > 0 ? "," : "") + JSON.stringify(item)));
    await pacer.pause();
  }
  const body = Buffer.concat([...parts, Buffer.from("]}")]);
  return new Response(body, { headers: { "Content-Type": "application/json" } });
}
