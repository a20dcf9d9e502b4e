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
import type { FollowUp } from "../plan/evaluation.ts";
import { NO_SLOTS, type SlotCounts } from "../plan/slot-table.ts";
import { drainDeadlines } from "../rollout/drain.ts";
import { reviewReservation } from "../sharing/reservations.ts";
import { followUpFor } from "./follow-up.ts";

/** The state of a job with independent partitions, after those that were ready have been placed. */
export interface Progress {
  partitions: Partition[];
  placement: Placement;
  /** The steady times at which the job needs another evaluation. */
  dueMs: number[];
  wantsCapacity: boolean;
  /** The message of a job that has no slots. */
  emptyMessage?: string;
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
    dueMs: [
      ...(auctionObstacles ?? []).map(({ untilSteadyMs }) => untilSteadyMs),
      ...open.map(({ readySteadyMs }) => readySteadyMs).filter((atMs) => atMs > nowMs),
    ],
    wantsCapacity: placement.unplaced.length > 0 || auctionObstacles !== undefined,
    runningMessage: runningMessageOf(job),
  };
}

export function runningMessageOf({ revert }: Job): string {
  return revert ? runningAfterRevert(describeRevert(revert)) : "Running";
}

/** Whether no partition is running or waiting. */
export function isFinished({ partitions }: Progress): boolean {
  return !partitions.some(({ status }) => status === "open" || status === "active");
}

/** Records the state of a job that goes on, what it waits for, and when it is next due. */
export function recordProgress(draft: Draft, job: Job, progress: Progress): void {
  const { placement } = progress;
  const live = draft.executionsOf(job.id).filter(isLive);
  const status = statusOf(job, progress, {
    counts: countsOf(job, progress, live),
    obstacles: () => describeObstacles(placement.obstacles),
    heldMessage: () => live.find(awaitsApproval)?.message ?? "",
  });
  draft.updateJob(job, status);
  draft.followUp(followUpAfter(draft, job, progress, live));
  reviewReservation(draft, job.id, { waits: placement.unplaced.length > 0 });
}

export function followUpAfter(
  draft: Draft,
  job: Job,
  progress: Progress,
  live: Execution[],
): FollowUp {
  const { placement, wantsCapacity } = progress;
  const dueMs = [
    ...progress.dueMs,
    ...drainDeadlines(draft, live),
    ...auctionDeadlines(draft, job),
  ];
  return followUpFor(draft, job, placement, { dueMs, wantsCapacity });
}

export function countsOf(
  job: Job,
  { partitions, placement }: Progress,
  live: Execution[],
): SlotCounts {
  const counts = { ...NO_SLOTS, unplaced: placement.unplaced.length, live: live.length };
  for (const { status } of partitions) counts[status]++;
  for (const { final } of placement.obstacles) if (!final) counts.temporary++;
  for (const each of live) {
    const mayFallBack = !each.isHealthy && each.update?.fallbackVersion !== undefined;
    if (isPlaced(each)) counts.placed++;
    if (each.run > 0) counts.started++;
    if (awaitsApproval(each)) counts.held++;
    if (each.jobVersion !== job.version || mayFallBack) counts.carrying++;
  }
  return counts;
}

/** What decides a job's state and message. The functions are called only for a message that needs them. */
export interface Overview {
  counts: SlotCounts;
  obstacles(): string;
  heldMessage(): string;
}

export function statusOf(
  job: Job,
  { emptyMessage, runningMessage }: Pick<Progress, "emptyMessage" | "runningMessage">,
  overview: Overview,
): Pick<Job, "state" | "message"> {
  const { open, active, completed, skipped, failed, live, started, placed, held } = overview.counts;
  const isEmpty = open + active + completed + skipped + failed === 0;
  const waiting = isEmpty ? emptyMessage : waitingMessage(job, overview);
  if (live === 0) return { state: "Queued", message: waiting ?? job.message };
  if (job.state === "Running" || started > 0)
    return { state: "Running", message: waiting ?? runningMessage };
  if (held > 0 && placed === 0)
    return { state: "Pending", message: waitingForApproval(overview.heldMessage()) };
  const offered = placed > 0 ? "Assigned to a node" : "Asking for bids";
  return { state: "Pending", message: waiting ?? offered };
}

function waitingMessage({ spec }: Job, { counts, obstacles }: Overview): string | undefined {
  const { open, active, unplaced, temporary } = counts;
  // Some nodes of a large fleet are always offline. Naming them here would flood the job's history.
  if (isPerNode(spec) && active > 0) return undefined;
  // Nodes on which a daemon keeps failing matter more than nodes that could never run it.
  const areObstaclesMinor = isPerNode(spec) && temporary === 0;
  if (open > unplaced && (unplaced === 0 || areObstaclesMinor)) return WAITING_FOR_BACKOFF;
  return unplaced > 0 ? waitingForNode(obstacles()) : undefined;
}
