import { Hono } from "hono";
import { DunlinError } from "../../core/model/errors.ts";
import { isPerNode, type JobSpec } from "../../core/model/job.ts";
import { plural } from "../../core/model/wording.ts";
import { DRY_RUNS_AT_ONCE_MAX } from "../../core/protocol/messages.ts";
import { DryRun, PROSPECTS, type Prospect } from "../scheduler/dry-run.ts";
import { departureOf, type Env, type Services } from "./context.ts";
import { storeInlineContent } from "./inline-content.ts";
import { readJobBody } from "./job-body.ts";
import { type OutcomeGroup, summarise } from "./node-outcomes.ts";

const DRY_RUN_ID = "dry-run";

export interface PlanReply {
  Message: string;
  Summary: OutcomeGroup<Prospect["State"]>[];
  Items: Prospect[];
  Warnings: string[];
}

/** Says who would run a job, and why each other node would not. It stores nothing. */
export function planRoute({
  writer,
  records,
  blobs,
  storage,
  inquiries,
  now,
}: Services): Hono<Env> {
  let running = 0;
  return new Hono<Env>().on(["POST", "PUT"], "/plan", async (c) => {
    const { submission, uploads } = await readJobBody(c);
    storage.checkPublisher(submission.spec);
    const readOnly = { size: (digest: string) => blobs.size(digest), put: async () => "" };
    const spec = await storeInlineContent(submission.spec, uploads, readOnly);
    const previous =
      spec.Name === undefined ? undefined : await records.jobNamed(spec.Namespace, spec.Name);
    if (running >= DRY_RUNS_AT_ONCE_MAX)
      throw new DunlinError(
        "ResourceExhausted",
        "Too many dry runs are under way",
        "Try again shortly.",
      );

    const jobId = previous?.id ?? `j-${DRY_RUN_ID}`;
    const dryRun = new DryRun(
      writer.state,
      { type: "job-submitted", jobId, spec, previous },
      now(),
    );
    const execution = {
      jobId,
      jobVersion: (previous?.version ?? 0) + 1,
      executionId: `e-${DRY_RUN_ID}`,
    };
    const assignment = { execution, taskName: spec.Tasks[0].Name, partition: 0, spec };
    running++;
    const answers = await inquiries
      .ask(dryRun.nodesToAsk, assignment, departureOf(c))
      .finally(() => running--);

    const Items = dryRun.conclude(answers);
    return c.json({
      Message: messageFor(spec, Items),
      Summary: summarise(Items, PROSPECTS),
      Items,
      Warnings: submission.warnings,
    } satisfies PlanReply);
  });
}

function messageFor(spec: JobSpec, prospects: Prospect[]): string {
  const chosen = prospects.filter(({ Partitions }) => Partitions.length > 0);
  if (spec.Count === 0) return "It is scaled to zero";
  if (chosen.length === 0) {
    const mayPass = prospects.some(({ State }) => State === "NotNow");
    return mayPass ? "No node would run it just now" : "No node can run it";
  }
  const waiting = isPerNode(spec)
    ? 0
    : spec.Count - chosen.flatMap(({ Partitions }) => Partitions).length;
  return [
    `It would run on ${chosen.length} of ${plural(prospects.length, "node")}`,
    chosen.every(({ State }) => State === "NeedsApproval") ? ", once approved" : "",
    waiting > 0 ? `, and ${plural(waiting, "partition")} would wait` : "",
  ].join("");
}
