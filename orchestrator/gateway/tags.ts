import { DunlinError } from "../../core/base/errors.ts";
import type { Execution } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import { allTasksOf } from "../../core/model/job-spec.ts";
import { releaseOf } from "../../core/model/rollout.ts";
import { taggedArtifactsOf } from "../../core/model/task/oci.ts";
import type { TagQuery } from "../../core/protocol/transfers.ts";
import { resolvedTagOf } from "../scheduler/events/resolved-tags.ts";
import type { Transaction } from "../state/transaction.ts";

/**
 * The digest that an execution must use for an artifact's tag. The first proposal is stored before any
 * node fetches it. A workflow's steps and a cron job's runs share the digest of the job that made them.
 */
export function resolveTag(
  transaction: Transaction,
  { jobId, jobVersion }: Execution,
  { reference: name, digest: proposed }: TagQuery,
): string | undefined {
  const { state } = transaction;
  const unresolved: { jobId: string; generation: number }[] = [];
  let known: string | undefined;
  let job: Job | undefined = state.job(jobId);
  while (job && known === undefined) {
    const release = releaseOf(job, job.id === jobId ? jobVersion : job.version);
    if (!release || !allTasksOf(release.spec).flatMap(taggedArtifactsOf).includes(name)) break;
    known = resolvedTagOf(job, release.generation, name)?.digest;
    if (known === undefined) unresolved.push({ jobId: job.id, generation: release.generation });
    job = job.firedBy === undefined ? undefined : state.job(job.firedBy);
  }
  if (known === undefined && unresolved.length === 0)
    throw new DunlinError("NotFound", "No running job names that tag", "It may have ended.");
  const digest = known ?? proposed;
  if (digest === undefined) return undefined;
  for (const { jobId, generation } of unresolved)
    transaction.evaluate({ type: "tag-resolved", jobId, tag: { generation, name, digest } });
  return digest;
}
