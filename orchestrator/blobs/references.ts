import type { Execution, ExecutionRef } from "../../core/model/execution.ts";
import type { UploadRef } from "../../core/protocol/transfers.ts";
import { keys } from "../state/layout.ts";
import { blobUseChanges } from "../state/plan-changes.ts";
import type { Transaction } from "../state/transaction.ts";

/** Records that the blob is a run's log or result. */
export async function referenceUpload(
  transaction: Transaction,
  upload: UploadRef,
  digest: string,
): Promise<void> {
  const key = refKeyOf(upload);
  const earlier = await transaction.get<string>(key);
  if (earlier === digest || !(await transaction.get(keys.execution(upload)))) return;
  if (earlier !== undefined) transaction.putAll(blobUseChanges(key, earlier, { isUsed: false }));
  transaction.putAll(blobUseChanges(key, digest, { isUsed: true }));
}

export function refKeyOf({ jobId, jobVersion, executionId, run, kind }: UploadRef): string {
  return keys.blobOf(jobId, jobVersion, `${executionId}/${run}.${kind}`);
}

/** The upload that a `blobOf` key names. A reference from a job's spec names none. */
export function uploadOfRef(key: string): UploadRef | undefined {
  const [, jobId = "", version, executionId = "", name = ""] = key.split("/");
  const [run, kind] = name.split(".");
  if (kind !== "log" && kind !== "result") return undefined;
  return { jobId, jobVersion: Number(version), executionId, run: Number(run), kind };
}

/** Drops the references under a `blobOf` prefix, and returns the blobs that may now be unused. */
export async function releaseBlobs(transaction: Transaction, prefix: string): Promise<string[]> {
  const refs = await transaction.list<string>(prefix);
  for (const { key, value } of refs)
    transaction.putAll(blobUseChanges(key, value, { isUsed: false }));
  return refs.map(({ value }) => value);
}

/** Unmarks a kept result that its node has lost, so that retention can remove the job. */
export async function forgetKeptResult(transaction: Transaction, ref: ExecutionRef): Promise<void> {
  const stored = await transaction.get<Execution>(keys.execution(ref));
  if (!stored?.published) return;
  const { Keep: _, ...Params } = stored.published.Params;
  transaction.put(keys.execution(ref), {
    ...stored,
    published: { ...stored.published, Params },
  } satisfies Execution);
}
