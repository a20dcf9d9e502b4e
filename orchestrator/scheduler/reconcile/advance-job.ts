import { awaitsApproval, type Execution, isLive, isPlaced } from "../../../core/model/execution.ts";
import { describeRevert, type Job } from "../../../core/model/job.ts";
import { isFiredCentrally, isPerNode } from "../../../core/model/job-spec.ts";
import { isCron } from "../../../core/model/trigger.ts";
import { describeObstacles } from "../feasibility/filter-and-rank.ts";
import { failJob } from "../job/lifecycle.ts";
import { type Partition, partitionsOf } from "../job/partitions.ts";
import { type Placement, placePartitions } from "../placement/placement.ts";
import { auctionDeadlines, conductAuctions } from "../placement/run-auctions.ts";
import type { Draft } from "../plan/draft.ts";
import {
  drainDeadlines,
  moveOffDrainedNodes,
  stopOnDrainedNodes,
  waitsToMove,
} from "../rollout/drain.ts";
import { advanceRollout, type RolloutOutlook } from "../rollout/rollout.ts";
import { reviewReservation } from "../sharing/reservations.ts";
import { advanceGang } from "./advance-gang.ts";
import { fireCronJob } from "./cron-jobs.ts";
import { followUpFor } from "./follow-up.ts";
import { jobOutcome } from "./job-outcome.ts";

/** Answers bids and places what is ready, then ends the job or says what it waits for and when to look again. */
export function advanceJob(draft: Draft, jobId: string): void {
  const given = draft.liveJob(jobId);
  if (given && isFiredCentrally(given.spec) && isCron(given.spec.Trigger)) {
    for (const runId of fireCronJob(draft, given, given.spec.Trigger)) advanceJob(draft, runId);
    return;
  }
  if (given?.spec.Gang) {
    advanceGang(draft, given, given.spec.Gang);
    return;
  }
  stopOnDrainedNodes(draft, jobId);
  const outlook = advanceRollout(draft, jobId);
  const job = draft.liveJob(jobId);
  if (!job) return;
  const nowMs = draft.now.steadyMs;
  const auctionObstacles = conductAuctions(draft, job);
  const before = partitionsOf(draft, job);
  const open = before.filter((partition) => partition.status === "open");
  const ready = open.filter(({ readySteadyMs }) => readySteadyMs <= nowMs);
  const backingOff = open.filter(({ readySteadyMs }) => readySteadyMs > nowMs);
  const placement = placePartitions(draft, job, ready);
  const moveDueMs = moveOffDrainedNodes(draft, job);

  const partitions = ready.length > 0 ? partitionsOf(draft, job) : before;
  const verdict = jobOutcome(draft, job, partitions, placement);
  if (!verdict) {
    const live = draft.executionsOf(jobId).filter(isLive);
    draft.updateJob(job, statusOf(job, live, waitsFor(job, partitions, placement), outlook));
    const dueMs = [
      ...outlook.dueMs,
      ...moveDueMs,
      ...drainDeadlines(draft, live),
      ...auctionDeadlines(draft, job),
      ...(auctionObstacles ?? []).map(({ untilSteadyMs }) => untilSteadyMs),
      ...backingOff.map(({ readySteadyMs }) => readySteadyMs),
    ];
    const wantsCapacity =
      placement.unplaced.length > 0 ||
      auctionObstacles !== undefined ||
      waitsToMove(draft, job, live);
    draft.followUp(followUpFor(draft, job, placement, { dueMs, wantsCapacity }));
    reviewReservation(draft, jobId, { waits: placement.unplaced.length > 0 });
  } else if ("failure" in verdict) failJob(draft, job, verdict.failure);
  else draft.updateJob(job, { state: "Completed", message: verdict.completed });
}

function runningMessage({ version, rollout, revert }: Job, { obstacle }: RolloutOutlook): string {
  if (rollout?.pausedBecause !== undefined)
    return `Running. The rollout of version ${version} is paused, because ${rollout.pausedBecause}`;
  if (obstacle !== undefined)
    return `Running. Version ${version} waits for a node that can run it: ${obstacle}`;
  if (rollout?.waitsBecause !== undefined)
    return `Running. The rollout of version ${version} waits, because ${rollout.waitsBecause}`;
  if (rollout) return `Running, and rolling out version ${version}`;
  return revert ? `Running. ${describeRevert(revert)}` : "Running";
}

function waitsFor(
  { spec }: Job,
  partitions: Partition[],
  { unplaced, obstacles }: Placement,
): string | undefined {
  if (partitions.length === 0)
    return spec.Type === "daemon" ? "Waiting for a node that matches" : "Scaled to zero";
  // Among many nodes some are always away. Their rows say so, and the job's history stays short.
  if (isPerNode(spec) && partitions.some(({ status }) => status === "active")) return undefined;
  const isBackingOff =
    partitions.filter(({ status }) => status === "open").length > unplaced.length;
  // A node that could never run it says less about a daemon than those on which it keeps failing.
  const isBesideThePoint = isPerNode(spec) && obstacles.every(({ final }) => final);
  if (isBackingOff && (unplaced.length === 0 || isBesideThePoint))
    return "Waiting to start again after a backoff";
  return unplaced.length > 0 ? `Waiting for a node: ${describeObstacles(obstacles)}` : undefined;
}

function statusOf(
  job: Job,
  live: Execution[],
  waiting: string | undefined,
  outlook: RolloutOutlook,
): Pick<Job, "state" | "message"> {
  if (live.length === 0) return { state: "Queued", message: waiting ?? job.message };
  if (job.state === "Running" || live.some(({ run }) => run > 0)) {
    return { state: "Running", message: waiting ?? runningMessage(job, outlook) };
  }
  const held = live.find(awaitsApproval);
  if (held && !live.some(isPlaced))
    return { state: "Pending", message: `Waiting for approval: ${held.message}` };
  const offered = live.some(isPlaced) ? "Assigned to a node" : "Asking for bids";
  return { state: "Pending", message: waiting ?? offered };
}
