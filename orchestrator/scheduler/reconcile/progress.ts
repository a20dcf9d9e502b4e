import { awaitsApproval, type Execution, isLive, isPlaced } from "../../../core/model/execution.ts";
import { describeRevert, type Job } from "../../../core/model/job.ts";
import { isPerNode } from "../../../core/model/job-spec.ts";
import {
  runningAfterRevert,
  WAITING_FOR_BACKOFF,
  waitingForApproval,
  waitingForNode,
} from "../../../core/model/status-messages.ts";
import { describeObstacles } from "../feasibility/filter-and-rank.ts";
import { type Partition, partitionsOf } from "../job/partitions.ts";
import { type Placement, placePartitions } from "../placement/placement.ts";
import { auctionDeadlines, conductAuctions } from "../placement/run-auctions.ts";
import type { Draft } from "../plan/draft.ts";
import { drainDeadlines } from "../rollout/drain.ts";
import { reviewReservation } from "../sharing/reservations.ts";
import { followUpFor } from "./follow-up.ts";

/** The state of a job with independent partitions, after those that were ready have been placed. */
export interface Progress {
  partitions: Partition[];
  placement: Placement;
  /** No partition is running or waiting. */
  isFinished: boolean;
  /** The steady times at which the job needs another evaluation. */
  dueMs: number[];
  wantsCapacity: boolean;
  waitingMessage: string | undefined;
  runningMessage: string;
}

/** Answers the job's bids, and offers each partition that is ready to a node. */
export function placeReady(draft: Draft, job: Job): Progress {
  const nowMs = draft.now.steadyMs;
  const auctionObstacles = conductAuctions(draft, job);
  const before = partitionsOf(draft, job);
  const open = before.filter((partition) => partition.status === "open");
  const ready = open.filter(({ readySteadyMs }) => readySteadyMs <= nowMs);
  const placement = placePartitions(draft, job, ready);
  const partitions = ready.length > 0 ? partitionsOf(draft, job) : before;
  return {
    partitions,
    placement,
    isFinished: !partitions.some(({ status }) => status === "open" || status === "active"),
    dueMs: [
      ...(auctionObstacles ?? []).map(({ untilSteadyMs }) => untilSteadyMs),
      ...open.map(({ readySteadyMs }) => readySteadyMs).filter((atMs) => atMs > nowMs),
    ],
    wantsCapacity: placement.unplaced.length > 0 || auctionObstacles !== undefined,
    waitingMessage: waitingMessage(job, partitions, placement),
    runningMessage: job.revert ? runningAfterRevert(describeRevert(job.revert)) : "Running",
  };
}

/** Records the state of a job that goes on, what it waits for, and when it is next due. */
export function recordProgress(draft: Draft, job: Job, progress: Progress): void {
  const { placement, wantsCapacity } = progress;
  const live = draft.executionsOf(job.id).filter(isLive);
  draft.updateJob(job, statusOf(job, live, progress));
  const dueMs = [
    ...progress.dueMs,
    ...drainDeadlines(draft, live),
    ...auctionDeadlines(draft, job),
  ];
  draft.followUp(followUpFor(draft, job, placement, { dueMs, wantsCapacity }));
  reviewReservation(draft, job.id, { waits: placement.unplaced.length > 0 });
}

function waitingMessage(
  { spec }: Job,
  partitions: Partition[],
  { unplaced, obstacles }: Placement,
): string | undefined {
  // Some nodes of a large fleet are always offline. Naming them here would flood the job's history.
  if (isPerNode(spec) && partitions.some(({ status }) => status === "active")) return undefined;
  const isBackingOff =
    partitions.filter(({ status }) => status === "open").length > unplaced.length;
  // Nodes on which a daemon keeps failing matter more than nodes that could never run it.
  const areObstaclesMinor = isPerNode(spec) && obstacles.every(({ final }) => final);
  if (isBackingOff && (unplaced.length === 0 || areObstaclesMinor)) return WAITING_FOR_BACKOFF;
  return unplaced.length > 0 ? waitingForNode(describeObstacles(obstacles)) : undefined;
}

function statusOf(
  job: Job,
  live: Execution[],
  { waitingMessage: waiting, runningMessage }: Progress,
): Pick<Job, "state" | "message"> {
  if (live.length === 0) return { state: "Queued", message: waiting ?? job.message };
  if (job.state === "Running" || live.some(({ run }) => run > 0))
    return { state: "Running", message: waiting ?? runningMessage };
  const held = live.find(awaitsApproval);
  if (held && !live.some(isPlaced))
    return { state: "Pending", message: waitingForApproval(held.message) };
  const offered = live.some(isPlaced) ? "Assigned to a node" : "Asking for bids";
  return { state: "Pending", message: waiting ?? offered };
}
