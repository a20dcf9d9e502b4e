import { failure } from "../../../core/base/failure.ts";
import type { Job } from "../../../core/model/job.ts";
import { describeObstacles } from "../feasibility/filter-and-rank.ts";
import { readyPartitionsOf } from "../job/partitions.ts";
import { type Placement, placePartitions } from "../placement/placement.ts";
import { expireOverdue } from "../reconcile/expire.ts";
import {
  combinedOutcome,
  endJob,
  type JobOutcome,
  queueTimeout,
  SEE_NODES,
} from "../reconcile/outcome.ts";
import { isFinished, placeReady, recordProgress } from "../reconcile/progress.ts";
import type { Reconciler } from "../reconcile/reconciler.ts";
import { stopOnDrainedNodes } from "../rollout/drain.ts";

/** A batch job runs each of its `Count` partitions to completion, on the best nodes. */
export const batch: Reconciler = {
  expire: expireOverdue,

  advance(draft, job) {
    stopOnDrainedNodes(draft, job.id);
    const progress = placeReady(draft, job);
    const outcome = isFinished(progress)
      ? combinedOutcome(progress.partitions)
      : (queueTimeout(draft, job, progress.placement) ?? noNodeFits(job, progress.placement));
    if (outcome) endJob(draft, job, outcome);
    else recordProgress(draft, job, progress);
    return [];
  },

  placeSome(draft, job, count) {
    const ready = job.spec.Count > count ? readyPartitionsOf(draft, job) : [];
    if (ready.length <= count) return 0;
    return count - placePartitions(draft, job, ready.slice(0, count)).unplaced.length;
  },
};

/** Without a QueueTimeout, a job does not wait for a node to join or to change. */
function noNodeFits({ spec }: Job, { unplaced, obstacles }: Placement): JobOutcome | undefined {
  const mayWait = spec.Tasks[0].Timeouts.QueueTimeout > 0 || obstacles.some(({ final }) => !final);
  if (unplaced.length === 0 || mayWait) return undefined;
  const message = `No node can run this job: ${describeObstacles(obstacles)}`;
  const cause = obstacles.find(({ refusal }) => refusal?.cause)?.refusal?.cause;
  const hint = `${SEE_NODES}, or set Timeouts.QueueTimeout (--queue-timeout) to wait until one joins or changes.`;
  return { failure: cause ? { ...cause, message } : failure("NoMatchingNode", message, hint) };
}
