import { type Execution, isKept, RUNS_MAX, refOf } from "../../core/model/execution.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import { deletesInputs } from "../../core/model/task.ts";
import { type Store, sortable } from "../../core/platform/store.ts";
import { claimKeyOf } from "./blob-uses.ts";
import { keys } from "./layout.ts";
import type { Transaction } from "./transaction.ts";

/** The key that marks a result as downloaded. Without an execution, it is the prefix of a version's. */
export function downloadKey(jobId: string, version: number, executionId = ""): string {
  return `downloaded/${jobId}/${sortable(version)}/${executionId}`;
}

/** Whether the orchestrator may hold the only copy of a result that nobody has downloaded whole. */
export async function awaitsDownload(
  reader: Pick<Store, "get">,
  spec: JobSpec,
  execution: Execution,
): Promise<boolean> {
  const { jobId, jobVersion, id } = execution;
  if (!mayBeOnlyCopy(spec, execution)) return false;
  // A node deletes its files once the upload is committed, and its final report may come much later.
  const isUploaded = await hasUploadedResult(reader, execution);
  if (!isKept(execution) && !isUploaded) return false;
  return !(await reader.get(downloadKey(jobId, jobVersion, id)));
}

/** Notes that someone has the whole result. It writes nothing for a result that needs no protection. */
export async function markDownloaded(
  transaction: Transaction,
  spec: JobSpec,
  execution: Execution,
): Promise<void> {
  const { jobId, jobVersion, id } = execution;
  const isStored = await transaction.get(keys.execution(refOf(execution)));
  if (isStored && (await awaitsDownload(transaction, spec, execution)))
    transaction.put(downloadKey(jobId, jobVersion, id), true);
}

function mayBeOnlyCopy({ Tasks }: JobSpec, execution: Execution): boolean {
  const { deletedFiles, output, state } = execution;
  // A node deletes a kept result when it has sent it.
  if (isKept(execution)) return true;
  if (deletedFiles !== undefined) return deletedFiles > 0;
  // An older agent does not count. It deletes nothing after a task that failed.
  const hasFailed = state === "Failed" && output !== undefined && output.exitCode !== 0;
  return Tasks.some(deletesInputs) && !hasFailed;
}

/** Uploads and reports travel apart, so the upload may be of a run that has not been reported. */
async function hasUploadedResult(
  reader: Pick<Store, "get">,
  execution: Execution,
): Promise<boolean> {
  for (let run = 1; run <= RUNS_MAX; run++)
    if (await reader.get(claimKeyOf({ ...refOf(execution), run, kind: "result" }))) return true;
  return false;
}
