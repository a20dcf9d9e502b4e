import { failure } from "../../../core/base/failure.ts";
import { plural } from "../../../core/base/messages.ts";
import type { Job } from "../../../core/model/job.ts";
import { onlyNodeOf } from "../../../core/model/job-spec.ts";
import { describeObstacles, rankNodes } from "../feasibility/filter-and-rank.ts";
import type { Partition } from "../job/partitions.ts";
import type { Draft } from "../plan/draft.ts";
import { expireOverdue } from "../reconcile/expire.ts";
import { endJob, type JobOutcome, SEE_NODES } from "../reconcile/outcome.ts";
import { placeReady, recordProgress } from "../reconcile/progress.ts";
import type { Reconciler } from "../reconcile/reconciler.ts";
import { stopOnDrainedNodes } from "../rollout/drain.ts";

/** An ops job runs once on each node that matched when it was submitted. */
export const ops: Reconciler = {
  expire: expireOverdue,

  advance(draft, job) {
    stopOnDrainedNodes(draft, job.id);
    const progress = placeReady(draft, job);
    if (!progress.isFinished) recordProgress(draft, job, progress);
    else if (progress.partitions.length === 0) endJob(draft, job, noNodeMatches(draft, job));
    else endJob(draft, job, outcomeOf(draft, job, progress.partitions));
    return [];
  },
};

function noNodeMatches(draft: Draft, job: Job): JobOutcome {
  const { obstacles } = rankNodes(draft, job);
  const message = `No node matches this job: ${describeObstacles(obstacles)}`;
  return { failure: failure("NoMatchingNode", message, `${SEE_NODES}.`) };
}

/** Skipped nodes don't fail an ops job, unless it names them or there were no others. */
function outcomeOf(draft: Draft, job: Job, partitions: Partition[]): JobOutcome {
  const count = (wanted: Partition["status"]): number =>
    partitions.filter(({ status }) => status === wanted).length;
  const others = (["failed", "skipped"] as const)
    .filter(count)
    .map((status) => `, ${count(status)} ${status}`);
  const message = `${count("completed")} of ${plural(partitions.length, "node")} completed${others.join("")}`;
  const hint =
    "See each node with `dunlin job nodes`, and try those again with `dunlin job rerun --failed`.";

  const cause = partitions.find((partition) => partition.status === "failed")?.failure;
  const onlyNode = onlyNodeOf(job.spec);
  if (cause) return { failure: onlyNode ? cause : { ...cause, message, hint } };
  if (count("completed") >= (job.spec.Nodes ? partitions.length : 1)) return { completed: message };
  if (!onlyNode) return { failure: failure("NoMatchingNode", message, hint) };
  const refusal = draft.executionsOf(job.id).findLast((each) => each.refusal)?.refusal;
  return {
    failure: failure(
      "NoMatchingNode",
      `${onlyNode} ${refusal?.reason ?? "has left the fleet"}`,
      `See \`dunlin node describe ${onlyNode}\`. To wait for a node that is offline, set a QueueTimeout (--queue-timeout).`,
    ),
  };
}
