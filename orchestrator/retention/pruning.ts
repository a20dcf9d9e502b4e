import { type Execution, isLive, refOf } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import type { Entry } from "../../core/platform/store.ts";
import type { UploadRef } from "../../core/protocol/transfers.ts";
import { refKeyOf, releaseBlobs } from "../blobs/references.ts";
import { type Expiry, type JobVersion, keys } from "../state/layout.ts";
import type { Transaction } from "../state/transaction.ts";

/** The limit for a long-running job, in addition to the ended executions that the scheduler still needs. */
const PAST_EXECUTIONS_MAX = 1000;
const PAST_PER_NODE_MAX = 32;
const EVENTS_MAX = 10_000;

/** Records that were removed from the store, and whose files may still exist. */
export interface Removed {
  executions: Execution[];
  digests: string[];
}

/** Removes an ended version. The latest version holds the job's record, so it is removed last. */
export async function pruneVersion(
  transaction: Transaction,
  ended: Entry<JobVersion>,
): Promise<Removed | undefined> {
  const { jobId, version } = ended.value;
  const isLatest = (await transaction.get<Job>(keys.job(jobId)))?.version === version;
  if (isLatest && (await transaction.list(keys.supersededJob(jobId))).length > 0) return undefined;
  if (await transaction.get(ended.key)) transaction.state.endedCount--;
  transaction.put(ended.key, undefined);
  return removeVersion(transaction, jobId, version);
}

/** Removes an expired job with all its versions. If the job has run again since, only that version goes. */
export async function expireJob(
  transaction: Transaction,
  { key, value }: Entry<Expiry>,
): Promise<Removed> {
  const { jobId, version, endedSteadyMs } = value;
  const isLatest = (await transaction.get<Job>(keys.job(jobId)))?.version === version;
  const removed: Removed[] = [];
  // The earlier versions' entries in the index of ended jobs are removed by a later sweep.
  for (const earlier of isLatest ? await transaction.list<Job>(keys.supersededJob(jobId)) : [])
    removed.push(await removeVersion(transaction, jobId, earlier.value.version));
  transaction.put(key, undefined);
  const own = await pruneVersion(transaction, {
    key: keys.ended(endedSteadyMs, { id: jobId, version }),
    value,
  });
  if (own) removed.push(own);
  return mergeRemoved(removed);
}

async function removeVersion(
  transaction: Transaction,
  jobId: string,
  version: number,
): Promise<Removed> {
  const job = await transaction.get<Job>(keys.job(jobId));
  if (job?.version === version) {
    const nameKey = keys.jobByName(job.spec.Namespace, job.spec.Name);
    // A step's job outlasts its workflow, so a new workflow's step may have taken the name.
    if ((await transaction.get(nameKey)) === jobId) transaction.put(nameKey, undefined);
    transaction.deleteAll([
      keys.job(jobId),
      keys.workflowOfStep(jobId),
      keys.jobByCreation(job),
      keys.jobByChange(job),
    ]);
  }
  const executions = await transaction.list<Execution>(keys.executions(jobId, version));
  const events = await transaction.list(keys.events(jobId, version));
  transaction.deleteAll([
    keys.supersededJob(jobId, version),
    ...[...executions, ...events].map(({ key }) => key),
    ...executions.map(({ value }) => keys.undownloaded(refOf(value))),
  ]);
  return {
    executions: executions.map(({ value }) => value),
    digests: await releaseBlobs(transaction, keys.blobOf(jobId, version)),
  };
}

/** Removes the old executions and events of a long-running job. */
export async function trimJob(
  transaction: Transaction,
  { id, version }: Pick<Job, "id" | "version">,
  isOld: (execution: Execution) => boolean,
  mustStay: (execution: Execution) => Promise<boolean>,
): Promise<Removed> {
  const removed: Removed[] = [];
  if (!transaction.state.job(id)) return mergeRemoved(removed);
  const past = (await transaction.list<Execution>(keys.executions(id, version)))
    .map(({ value }) => value)
    .filter(
      (execution) =>
        (!isLive(execution) || isOld(execution)) && !transaction.state.execution(id, execution.id),
    )
    .sort((a, b) => b.sequence - a.sequence);
  const keptMax = Math.max(
    PAST_EXECUTIONS_MAX,
    PAST_PER_NODE_MAX * new Set(past.map(({ nodeId }) => nodeId)).size,
  );
  for (const [index, execution] of past.entries()) {
    if ((index < keptMax && !isOld(execution)) || (await mustStay(execution))) continue;
    removed.push(await removeExecution(transaction, execution));
  }
  const events = (await transaction.list(keys.events(id, version))).map(({ key }) => key);
  transaction.deleteAll(events.sort().slice(0, -EVENTS_MAX));
  return mergeRemoved(removed);
}

export async function removeExecution(
  transaction: Transaction,
  execution: Execution,
): Promise<Removed> {
  const { jobId, jobVersion, id } = execution;
  transaction.deleteAll([keys.execution(refOf(execution)), keys.undownloaded(refOf(execution))]);
  const digests = await releaseBlobs(transaction, keys.blobOf(jobId, jobVersion, `${id}/`));
  return { executions: [execution], digests };
}

/** Removes a run's result. Its execution stays, and says why the result is gone. */
export function removeResult(
  transaction: Transaction,
  upload: UploadRef,
  why: string,
): Promise<Removed> {
  transaction.put(keys.undownloaded(upload), undefined);
  return removeUpload(transaction, upload, ({ message }) => ({
    published: undefined,
    message: `${message}. ${why}`,
  }));
}

/** Releases the blob of a run's log or result, and updates the execution to match. */
export async function removeUpload(
  transaction: Transaction,
  upload: UploadRef,
  changeOf: (execution: Execution) => Partial<Execution>,
): Promise<Removed> {
  const { state } = transaction;
  const digests = await releaseBlobs(transaction, refKeyOf(upload));
  const before = await transaction.get<Execution>(keys.execution(upload));
  if (before && digests.length > 0) {
    const after = { ...before, ...changeOf(before) };
    transaction.put(keys.execution(upload), after);
    if (state.execution(after.jobId, after.id)) state.putExecution(after);
  }
  return { executions: [], digests };
}

export function mergeRemoved(removed: Removed[]): Removed {
  return {
    executions: removed.flatMap(({ executions }) => executions),
    digests: removed.flatMap(({ digests }) => digests),
  };
}
