// Evaluating a whole job is O(slots), and every slot sends reports. A large job that can't be evaluated
// slot by slot therefore records each report at once, and is evaluated a moment later for all of them.
// It keeps its position in its queue.

import { isLive } from "../../../core/model/execution.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { selectsNode } from "../../../core/model/job-spec.ts";
import type { Draft, FreedCapacity } from "./draft.ts";
import type { Plan } from "./evaluation.ts";
import { allocationsOf } from "./queue-usage.ts";

/** Up to this size, an evaluation costs about as much as its commit. */
const SLOTS_EVALUATED_AT_ONCE_MAX = 100;
/** About four times what an evaluation costs, so that no job takes more than a fifth of the orchestrator's time. */
const DELAY_MS_PER_SLOT = 0.05;

/** Evaluating this many ended bids costs about as much as one slot. */
const BIDS_PER_SLOT = 4;

/**
 * Whether the job can be evaluated slot by slot. A rollout and a reservation each span slots, and a new
 * version must look at all of them to tell which earlier versions still run.
 */
export function hasIndependentSlots(draft: Draft, job: Job): boolean {
  const { id, spec, rollout, monitoring, claim, carried } = job;
  if (!traitsOf(spec).isPerNode || rollout || monitoring || claim) return false;
  return !carried || !draft.hasNewVersion(id);
}

/** Defers a large job's evaluation, and holds back the capacity that it may need. Returns whether it did. */
export function deferIfLarge(draft: Draft, job: Job, freed: Partial<FreedCapacity>): boolean {
  if (hasIndependentSlots(draft, job)) return false;
  const { id, spec, targets } = job;
  const { isPerNode, isAllOrNothing } = traitsOf(spec);
  // A search for data may have asked many more nodes than the job has partitions.
  const asked = draft.snapshot.executionCountOf(id) / BIDS_PER_SLOT;
  const slots = isPerNode
    ? (targets?.length ?? draft.snapshot.nodeCount)
    : Math.max(spec.Count, asked);
  // A gang must be evaluated before a member's capacity is given to another job.
  if (!draft.mayDefer || slots <= SLOTS_EVALUATED_AT_ONCE_MAX || isAllOrNothing) return false;
  const { nodeIds = [], queues = [] } = freed;
  draft.defer({ jobId: id, delayMs: slots * DELAY_MS_PER_SLOT, nodeIds, queues: [...queues] });
  return true;
}

/** A service or a daemon may need the node before it is in the waiting queue, so the node is held back. */
export function deferEvaluationOf(draft: Draft, job: Job, nodeId: string): boolean {
  if (hasIndependentSlots(draft, job)) return false;
  const labels = traitsOf(job.spec).isLongRunning && draft.node(nodeId)?.node.info.labels;
  const mayWantIt =
    labels &&
    selectsNode(job.spec, nodeId, labels) &&
    !draft.executionsOn(nodeId).some(({ jobId }) => jobId === job.id);
  return deferIfLarge(draft, job, { nodeIds: mayWantIt ? [nodeId] : [] });
}

/** Adds all deferred evaluations to the draft. */
export function catchUp(draft: Draft): void {
  const { jobIds, nodeIds, queues } = draft.snapshot.deferred;
  for (const jobId of jobIds) draft.touch(jobId);
  for (const nodeId of nodeIds) draft.markCapacityFreed(nodeId);
  for (const queue of queues) draft.markQuotaFreed(queue);
}

/** Whether a plan acts on a deferred job, or gives another job the capacity that is held back for it. */
export function conflictsWithDeferred(
  draft: Draft,
  { jobs, followUps, executions }: Plan,
): boolean {
  const isDeferred = (jobId: string): boolean => draft.isDeferred("jobIds", jobId);
  const isHeldBack = ({ nodeId }: { nodeId: string }): boolean =>
    draft.isDeferred("nodeIds", nodeId);
  return (
    followUps.some(({ jobId }) => isDeferred(jobId)) ||
    jobs.some(({ after }) =>
      isDeferred(after.id) ? hasEnded(after.state) : allocationsOf(after).some(isHeldBack),
    ) ||
    executions.some(
      (each) =>
        each.revision === 1 &&
        isLive(each) &&
        !isDeferred(each.jobId) &&
        (isHeldBack(each) || draft.isDeferred("queues", each.queue)),
    )
  );
}
