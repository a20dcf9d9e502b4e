import { type Failure, failure } from "../../../core/base/failure.ts";
import type { Ending, Job } from "../../../core/model/job.ts";
import { describeObstacles } from "../feasibility/filter-and-rank.ts";
import { queueDeadline } from "../job/deadlines.ts";
import { cancelJob, failJob } from "../job/lifecycle.ts";
import type { Partition } from "../job/partitions.ts";
import type { Placement } from "../placement/placement.ts";
import type { Draft } from "../plan/draft.ts";

export type JobOutcome = { completed: string } | { failure: Failure } | Ending;

/** How a slot has ended. */
export type SlotEnd = Pick<Partition, "status"> & { failure?: Failure };

export const SEE_NODES = "See what nodes offer with `dunlin node list`";

export function endJob(draft: Draft, job: Job, outcome: JobOutcome): void {
  if ("state" in outcome) cancelJob(draft, job, outcome);
  else if ("failure" in outcome) failJob(draft, job, outcome.failure);
  else draft.updateJob(job, { state: "Completed", message: outcome.completed });
}

/** Partitions are independent, so one failure ends the job only after all of them have finished. */
export function combinedOutcome(partitions: SlotEnd[]): JobOutcome {
  const failed = partitions.filter((partition) => partition.status === "failed");
  const cause = failed[0]?.failure;
  if (!cause) return { completed: "Completed" };
  const prefix = partitions.length > 1 ? `${failed.length} of ${partitions.length} failed. ` : "";
  return { failure: { ...cause, message: prefix + cause.message } };
}

/** The job's failure, if a partition has waited for a node for longer than the QueueTimeout. */
export function queueTimeout(
  { now }: Draft,
  job: Job,
  { unplaced, obstacles }: Placement,
): JobOutcome | undefined {
  if (unplaced.every((partition) => queueDeadline(job, partition) > now.steadyMs)) return undefined;
  const { QueueTimeout } = job.spec.Tasks[0].Timeouts;
  const message = `No node took the job within its QueueTimeout of ${QueueTimeout}s: ${describeObstacles(obstacles)}`;
  const hint = "Raise Timeouts.QueueTimeout, ask for less, or add a node.";
  return { failure: failure("QueueTimeout", message, hint) };
}
