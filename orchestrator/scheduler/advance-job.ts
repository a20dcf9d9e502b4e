import type { DeclinedBy } from "../../core/model/evaluation.ts";
import { type Execution, isLive, isPlaced } from "../../core/model/execution.ts";
import { type Failure, failure } from "../../core/model/failure.ts";
import type { Job } from "../../core/model/job.ts";
import { describeObstacles } from "./candidates.ts";
import { executionDeadline, NEVER, queueDeadline, totalDeadline } from "./deadlines.ts";
import type { Draft } from "./draft.ts";
import { failJob } from "./job-changes.ts";
import { type OpenPartition, type Partition, partitionsOf } from "./partitions.ts";
import { type Placement, placePartitions } from "./placement.ts";

/** Places what is ready, then ends the job or says what it waits for and when to look again. */
export function advanceJob(draft: Draft, jobId: string): void {
  const job = draft.liveJob(jobId);
  if (!job) return;
  const partitions = partitionsOf(job, draft.executionsOf(jobId));
  if (partitions.every(({ status }) => status === "completed" || status === "failed")) {
    conclude(draft, job, partitions);
    return;
  }

  const nowMs = draft.now.steadyMs;
  const open = partitions.filter((partition) => partition.status === "open");
  const backingOff = open.filter(({ readySteadyMs }) => readySteadyMs > nowMs);
  const ready = open.filter(({ readySteadyMs }) => readySteadyMs <= nowMs);
  const placement = placePartitions(draft, job, ready);

  const hopeless = whyGiveUp(job, placement, nowMs);
  if (hopeless) {
    failJob(draft, job, hopeless);
    return;
  }
  const executions = draft.executionsOf(jobId);
  const live = executions.filter(isLive);
  draft.updateJob(job, statusOf(job, live, placement, backingOff));
  const deadlines = [
    totalDeadline(job),
    ...live.map((each) => executionDeadline(job, each, draft.snapshot.presence(each.nodeId))),
    ...backingOff.map(({ readySteadyMs }) => readySteadyMs),
    ...placement.unplaced.map((partition) => queueDeadline(job, partition)),
    ...placement.obstacles.map(({ untilSteadyMs }) => untilSteadyMs),
  ];
  const dueSteadyMs = deadlines.reduce((a, b) => Math.min(a, b), NEVER);
  const waiting =
    placement.unplaced.length > 0 ? { declinedBy: declinersOf(executions) } : undefined;
  draft.followUp({ jobId, waiting, dueSteadyMs });
}

/** Sorted, so that jobs which the same nodes declined share a lane. */
function declinersOf(executions: Execution[]): DeclinedBy {
  const declined = executions.filter(({ refusal }) => refusal && !refusal.temporary);
  declined.sort((a, b) => a.nodeId.localeCompare(b.nodeId) || a.nodeRevision - b.nodeRevision);
  return Object.fromEntries(declined.map(({ nodeId, nodeRevision }) => [nodeId, nodeRevision]));
}

/** Partitions are independent, so a job fails only once the others have had their turn. */
function conclude(draft: Draft, job: Job, partitions: Partition[]): void {
  const failed = partitions.filter((partition) => partition.status === "failed");
  const cause = failed[0]?.failure;
  if (!cause) {
    draft.updateJob(job, { state: "Completed", message: "Completed" });
    return;
  }
  const share = partitions.length > 1 ? `${failed.length} of ${partitions.length} failed. ` : "";
  failJob(draft, job, { ...cause, message: share + cause.message });
}

function whyGiveUp(
  job: Job,
  { unplaced, obstacles }: Placement,
  nowMs: number,
): Failure | undefined {
  if (unplaced.length === 0) return undefined;
  const { QueueTimeout } = job.spec.Tasks[0].Timeouts;
  if (unplaced.some((partition) => queueDeadline(job, partition) <= nowMs)) {
    return failure(
      "QueueTimeout",
      `No node took the job within its QueueTimeout of ${QueueTimeout}s: ${describeObstacles(obstacles)}`,
      "Raise Timeouts.QueueTimeout, ask for less, or add a node.",
    );
  }
  if (QueueTimeout === 0 && obstacles.every(({ final }) => final)) {
    return failure(
      "NoMatchingNode",
      `No node can run this job: ${describeObstacles(obstacles)}`,
      "See what nodes offer with `dunlin node list`, or set Timeouts.QueueTimeout to wait for one.",
    );
  }
  return undefined;
}

function statusOf(
  job: Job,
  live: Execution[],
  { unplaced, obstacles }: Placement,
  backingOff: OpenPartition[],
): Pick<Job, "state" | "message"> {
  const waitsFor =
    unplaced.length > 0
      ? `Waiting for a node: ${describeObstacles(obstacles)}`
      : backingOff.length > 0
        ? "Waiting to try again after a failure"
        : undefined;
  if (live.length === 0) return { state: "Queued", message: waitsFor ?? job.message };
  if (job.state === "Running" || live.some(({ run }) => run > 0)) {
    return { state: "Running", message: waitsFor ?? "Running" };
  }
  const offered = live.some(isPlaced) ? "Assigned to a node" : "Asking for bids";
  return { state: "Pending", message: waitsFor ?? offered };
}
