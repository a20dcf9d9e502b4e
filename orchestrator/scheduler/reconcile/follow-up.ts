import { groupBy } from "../../../core/base/group-by.ts";
import { type Execution, isBidding, isLive, isPlaced } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning, isPerNode } from "../../../core/model/job-spec.ts";
import { releaseOf } from "../../../core/model/rollout.ts";
import { slotOf } from "../../../core/model/slots.ts";
import { hasFailedOrRefused } from "../feasibility/filter-and-rank.ts";
import { executionDeadline, NEVER, queueDeadline, totalDeadline } from "../job/deadlines.ts";
import type { Placement } from "../placement/placement.ts";
import type { Draft } from "../plan/draft.ts";
import type { FollowUp, Waiting } from "../plan/evaluation.ts";
import { evictionDeadline } from "../sharing/preemption.ts";

/** The limit for each slot on each node. It is enough for every backoff to reach its cap. */
const ENDED_IN_MEMORY_MAX = 32;

/** What a job waits for, and when its next evaluation is due. */
export function followUpFor(
  draft: Draft,
  job: Job,
  placement: Placement,
  { dueMs, wantsCapacity }: { dueMs: number[]; wantsCapacity: boolean },
): FollowUp {
  const executions = draft.executionsOf(job.id);
  const deadlines = [
    totalDeadline(job),
    ...executions.map((each) => executionDeadline(job, each, draft.snapshot.presence(each.nodeId))),
    ...executions.map(evictionDeadline),
    ...dueMs,
    ...(isPerNode(job.spec)
      ? []
      : placement.unplaced.map((partition) => queueDeadline(job, partition))),
    ...placement.obstacles.map(({ untilSteadyMs }) => untilSteadyMs),
  ];
  return {
    jobId: job.id,
    waiting: wantsCapacity ? waitingFor(job, executions, placement) : undefined,
    unplaced: wantsCapacity ? placement.unplaced.map(({ index }) => index) : undefined,
    dueSteadyMs: deadlines.reduce((a, b) => Math.min(a, b), NEVER),
    retired: oldestEnded(job, executions),
  };
}

/** The result has a fixed order, because it is part of the key of the job's lane. */
function waitingFor({ spec }: Job, executions: Execution[], { obstacles }: Placement): Waiting {
  if (isPerNode(spec))
    return { onlyOn: obstacles.filter(({ final }) => !final).map(({ nodeId }) => nodeId) };
  // A node that has refused one role may take another.
  const { isAllOrNothing, hasReplicas } = traitsOf(spec);
  if (isAllOrNothing) return {};
  const excluded = executions
    .filter((each) => (each.refusal && !each.refusal.temporary) || (hasReplicas && isPlaced(each)))
    .sort((a, b) => a.nodeId.localeCompare(b.nodeId) || a.nodeRevision - b.nodeRevision);
  return {
    notOn: Object.fromEntries(excluded.map(({ nodeId, nodeRevision }) => [nodeId, nodeRevision])),
  };
}

/** Old executions leave memory, so that a job that has crashed for a year is still cheap to evaluate. */
function oldestEnded(job: Job, executions: Execution[]): string[] {
  const { spec } = job;
  if (executions.every(isLive)) return [];
  const ended = executions
    .filter(
      (execution) => !isLive(execution) && (isLongRunning(spec) || !decidesOutcome(job, execution)),
    )
    .sort((a, b) => a.sequence - b.sequence);
  const groups = groupBy(ended, (execution) => `${slotOf(spec, execution)} ${execution.nodeId}`);
  const old = [...groups.values()].flatMap((group) => group.slice(0, -ENDED_IN_MEMORY_MAX));
  if (!isLongRunning(spec)) return old.map(({ id }) => id);
  const lostBids = executions.some(isBidding)
    ? []
    : ended.filter(({ state, refusal }) => state === "BidRejected" && !refusal);
  const ofDroppedVersions = ended.filter(({ jobVersion }) => !releaseOf(job, jobVersion));
  return [...old, ...lostBids, ...ofDroppedVersions].map(({ id }) => id);
}

/** Failures and refusals are counted for retries. For a gang member, only the latest result matters. */
function decidesOutcome({ spec }: Job, execution: Execution): boolean {
  return (
    hasFailedOrRefused(execution) ||
    (execution.state === "Completed" && !traitsOf(spec).isAllOrNothing)
  );
}
