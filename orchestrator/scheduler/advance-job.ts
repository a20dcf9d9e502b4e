import { awaitsApproval, type Execution, isLive, isPlaced } from "../../core/model/execution.ts";
import { isPerNode, type Job } from "../../core/model/job.ts";
import { auctionDeadlines, conductAuctions } from "./auctioneer.ts";
import { describeObstacles } from "./candidates.ts";
import type { Draft } from "./draft.ts";
import { followUpFor } from "./follow-up.ts";
import { failJob } from "./job-changes.ts";
import { type Partition, partitionsOf } from "./partitions.ts";
import { type Placement, placePartitions } from "./placement.ts";
import { verdictOn } from "./verdict.ts";

/** Answers bids and places what is ready, then ends the job or says what it waits for and when to look again. */
export function advanceJob(draft: Draft, jobId: string): void {
  const job = draft.liveJob(jobId);
  if (!job) return;
  const nowMs = draft.now.steadyMs;
  const auctionObstacles = conductAuctions(draft, job);
  const before = partitionsOf(draft, job);
  const open = before.filter((partition) => partition.status === "open");
  const ready = open.filter(({ readySteadyMs }) => readySteadyMs <= nowMs);
  const backingOff = open.filter(({ readySteadyMs }) => readySteadyMs > nowMs);
  const placement = placePartitions(draft, job, ready);

  const partitions = ready.length > 0 ? partitionsOf(draft, job) : before;
  const verdict = verdictOn(job, partitions, placement, nowMs);
  if (!verdict) {
    const live = draft.executionsOf(jobId).filter(isLive);
    draft.updateJob(job, statusOf(job, live, waitsFor(job, partitions, placement)));
    const dueMs = [
      ...auctionDeadlines(draft, job),
      ...(auctionObstacles ?? []).map(({ untilSteadyMs }) => untilSteadyMs),
      ...backingOff.map(({ readySteadyMs }) => readySteadyMs),
    ];
    const wantsRoom = placement.unplaced.length > 0 || auctionObstacles !== undefined;
    draft.followUp(followUpFor(draft, job, placement, { dueMs, wantsRoom }));
  } else if ("failure" in verdict) failJob(draft, job, verdict.failure);
  else draft.updateJob(job, { state: "Completed", message: verdict.completed });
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
  if (unplaced.length > 0) return `Waiting for a node: ${describeObstacles(obstacles)}`;
  return partitions.some(({ status }) => status === "open")
    ? "Waiting to start again after a backoff"
    : undefined;
}

function statusOf(
  job: Job,
  live: Execution[],
  waiting: string | undefined,
): Pick<Job, "state" | "message"> {
  if (live.length === 0) return { state: "Queued", message: waiting ?? job.message };
  if (job.state === "Running" || live.some(({ run }) => run > 0)) {
    return { state: "Running", message: waiting ?? "Running" };
  }
  const held = live.find(awaitsApproval);
  if (held && !live.some(isPlaced))
    return { state: "Pending", message: `Waiting for approval: ${held.message}` };
  const offered = live.some(isPlaced) ? "Assigned to a node" : "Asking for bids";
  return { state: "Pending", message: waiting ?? offered };
}
