import { randomUUID } from "node:crypto";
import type { BatchReply } from "../../core/api/replies/index.ts";
import {
  BATCH_BYTES_MAX,
  BATCH_JOBS_MAX,
  batchTooLarge,
  checkBatchCount,
} from "../../core/model/batch-limits.ts";
import type { ApiConnection } from "./connection.ts";
import type { BatchOptions, BatchSource, Uploads } from "./inputs.ts";
import { digestsOfLarge, formOf, withOpenFiles } from "./job-form.ts";
import { uploadEach } from "./resuming-upload.ts";

/** The reply comes when the last job is stored. This allows for a small orchestrator on an SD card. */
const JOB_MS_MAX = 20;

/** Sends many jobs in one request, with each of their files once. Large files go before it. */
export async function sendBatch(
  api: ApiConnection,
  jobs: BatchSource,
  uploads: Uploads,
  { idempotencyKey = randomUUID(), ...progress }: BatchOptions,
): Promise<BatchReply> {
  const isText = typeof jobs === "string" || jobs instanceof Uint8Array;
  if (!isText) checkBatchCount(jobs.length);
  const text = isText ? jobs : `[${jobs.map((job) => JSON.stringify(job)).join(",\n")}]`;
  return withOpenFiles(uploads, async (files) => {
    const digests = await digestsOfLarge(files);
    const { headers, body } = await formOf(text, files, digests);
    if (body.length > BATCH_BYTES_MAX) throw batchTooLarge();
    // A file that one of the token's namespaces has is open to its jobs in the others.
    const namespace = isText ? undefined : jobs[0]?.Namespace?.toString();
    const large = [...digests].map(([file, digest]) => ({
      file,
      state: { ...digest, Received: 0 },
    }));
    await uploadEach(api, large, { ...progress, namespace });
    for (const file of files) await file.checkUnchanged();
    return api.json<BatchReply>(
      "POST",
      "jobs/batch",
      {},
      {
        headers: { ...headers, "Idempotency-Key": idempotencyKey },
        body,
        onSent: digests.size > 0 ? undefined : progress.onSent,
        graceMs: (isText ? BATCH_JOBS_MAX : jobs.length) * JOB_MS_MAX,
        isRepeatable: true,
        isUnfinished: (reply) =>
          (reply as BatchReply).Items.some((item) => "Error" in item && item.Error.Retryable),
      },
    );
  });
}
