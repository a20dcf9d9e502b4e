// Looking at a job costs as much as it has shares, and each share sends news. So a large job takes its
// news in as it comes, and is looked at a moment later, once for all of it. It loses no turn by that.

import { isLive } from "../../../core/model/execution.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import { isLongRunning, isPerNode } from "../../../core/model/job-spec.ts";
import { matchesRequired } from "../../../core/model/selectors.ts";
import type { Draft, FreedCapacity } from "./draft.ts";
import type { Plan } from "./evaluation.ts";
import { allocationsOf } from "./queue-usage.ts";

/** Up to here a look costs about as much as the commit that it is part of. */
const SLOTS_EVALUATED_AT_ONCE_MAX = 100;
/** About four times what a look costs, so that no job takes more than a fifth of the orchestrator's time. */
const DELAY_MS_PER_SLOT = 0.05;

/** Says whether the job is large enough to wait. If so, the room that it may want waits with it. */
export function postpone(
  draft: Draft,
  { id, spec, targets }: Job,
  room: Partial<FreedCapacity>,
): boolean {
  const slots = isPerNode(spec) ? (targets?.length ?? draft.snapshot.nodeCount) : spec.Count;
  // A gang must act before its member's room is handed out.
  if (!draft.mayPostpone || slots <= SLOTS_EVALUATED_AT_ONCE_MAX || spec.Gang) return false;
  const { nodeIds = [], queues = [] } = room;
  draft.postpone({ jobId: id, delayMs: slots * DELAY_MS_PER_SLOT, nodeIds, queues: [...queues] });
  return true;
}

/** A service or a daemon may want a node without being in line for it yet. Any other job is in line. */
export function deferEvaluationOf(draft: Draft, job: Job, nodeId: string): boolean {
  const labels = isLongRunning(job.spec) && draft.node(nodeId)?.node.info.labels;
  const mayWantIt =
    labels &&
    matchesRequired(labels, job.spec.Constraints) &&
    !draft.executionsOn(nodeId).some(({ jobId }) => jobId === job.id);
  return postpone(draft, job, { nodeIds: mayWantIt ? [nodeId] : [] });
}

/** Does now what was put off. */
export function catchUp(draft: Draft): void {
  const { jobIds, nodeIds, queues } = draft.snapshot.deferred;
  for (const jobId of jobIds) draft.touch(jobId);
  for (const nodeId of nodeIds) draft.markCapacityFreed(nodeId);
  for (const queue of queues) draft.markQuotaFreed(queue);
}

/** Whether a plan acts on a job that was put off, or gives another job the room that waits for it. */
export function conflictsWithDeferred(
  draft: Draft,
  { jobs, followUps, executions }: Plan,
): boolean {
  const isBehind = (jobId: string): boolean => draft.isDeferred("jobIds", jobId);
  const isWithheld = ({ nodeId }: { nodeId: string }): boolean =>
    draft.isDeferred("nodeIds", nodeId);
  return (
    followUps.some(({ jobId }) => isBehind(jobId)) ||
    jobs.some(({ after }) =>
      isBehind(after.id) ? hasEnded(after.state) : allocationsOf(after).some(isWithheld),
    ) ||
    executions.some(
      (each) =>
        each.revision === 1 &&
        isLive(each) &&
        !isBehind(each.jobId) &&
        (isWithheld(each) || draft.isDeferred("queues", each.queue)),
    )
  );
}
