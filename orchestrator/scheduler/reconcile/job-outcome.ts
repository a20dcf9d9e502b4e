import { type Failure, failure } from "../../../core/base/failure.ts";
import { plural } from "../../../core/base/messages.ts";
import { needsOf } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { isLongRunning, isPerNode } from "../../../core/model/job-spec.ts";
import { describeObstacles, rankNodes } from "../feasibility/filter-and-rank.ts";
import { queueDeadline } from "../job/deadlines.ts";
import type { Partition } from "../job/partitions.ts";
import type { Placement } from "../placement/placement.ts";
import type { Draft } from "../plan/draft.ts";

/** How a job ends. */
export type JobOutcome = { completed: string } | { failure: Failure };

const SEE_NODES = "See what nodes offer with `dunlin node list`";

/** Nothing, for as long as the job goes on. */
export function jobOutcome(
  draft: Draft,
  job: Job,
  partitions: Partition[],
  placement: Placement,
): JobOutcome | undefined {
  const goesOn = partitions.some(({ status }) => status === "open" || status === "active");
  if (goesOn)
    return isPerNode(job.spec) ? undefined : whyGiveUp(job, placement, draft.now.steadyMs);
  // A service scaled to zero, or a daemon that matches no node yet.
  if (isLongRunning(job.spec) && partitions.length === 0) return undefined;
  if (job.spec.Type !== "ops") return conclude(partitions);
  if (partitions.length > 0) return concludeOps(partitions);
  const message = `No node matches this job: ${whyNoneMatches(draft, job)}`;
  return { failure: failure("NoMatchingNode", message, `${SEE_NODES}.`) };
}

function whyNoneMatches(draft: Draft, job: Job): string {
  return describeObstacles(rankNodes(draft, job, needsOf(job.spec, job.spec.Tasks[0])).obstacles);
}

/** Partitions are independent, so a job fails only once the others have had their turn. */
function conclude(partitions: Partition[]): JobOutcome {
  const failed = partitions.filter((partition) => partition.status === "failed");
  const cause = failed[0]?.failure;
  if (!cause) return { completed: "Completed" };
  const slot = partitions.length > 1 ? `${failed.length} of ${partitions.length} failed. ` : "";
  return { failure: { ...cause, message: slot + cause.message } };
}

/** Skipped nodes don't fail an ops job, unless there were no others. */
function concludeOps(partitions: Partition[]): JobOutcome {
  const count = (wanted: Partition["status"]): number =>
    partitions.filter(({ status }) => status === wanted).length;
  const others = (["failed", "skipped"] as const)
    .filter(count)
    .map((status) => `, ${count(status)} ${status}`);
  const message = `${count("completed")} of ${plural(partitions.length, "node")} completed${others.join("")}`;
  const hint =
    "See each node with `dunlin job nodes`, and try those again with `dunlin job rerun --failed`.";

  const cause = partitions.find((partition) => partition.status === "failed")?.failure;
  if (cause) return { failure: { ...cause, message, hint } };
  return count("completed") > 0
    ? { completed: message }
    : { failure: failure("NoMatchingNode", message, hint) };
}

function whyGiveUp(
  job: Job,
  { unplaced, obstacles }: Placement,
  nowMs: number,
): JobOutcome | undefined {
  if (unplaced.length === 0) return undefined;
  const { QueueTimeout } = job.spec.Tasks[0].Timeouts;
  if (unplaced.some((partition) => queueDeadline(job, partition) <= nowMs)) {
    const message = `No node took the job within its QueueTimeout of ${QueueTimeout}s: ${describeObstacles(obstacles)}`;
    return {
      failure: failure(
        "QueueTimeout",
        message,
        "Raise Timeouts.QueueTimeout, ask for less, or add a node.",
      ),
    };
  }
  if (job.spec.Type === "batch" && QueueTimeout === 0 && obstacles.every(({ final }) => final)) {
    const message = `No node can run this job: ${describeObstacles(obstacles)}`;
    const cause = obstacles.find(({ refusal }) => refusal?.cause)?.refusal?.cause;
    const hint = `${SEE_NODES}, or set Timeouts.QueueTimeout (--queue-timeout) to wait until one joins or changes.`;
    return { failure: cause ? { ...cause, message } : failure("NoMatchingNode", message, hint) };
  }
  return undefined;
}
