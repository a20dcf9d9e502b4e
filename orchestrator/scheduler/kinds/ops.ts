import { failure } from "../../../core/base/failure.ts";
import { plural } from "../../../core/base/messages.ts";
import type { Job } from "../../../core/model/job.ts";
import { onlyNodeOf } from "../../../core/model/job-spec.ts";
import { describeObstacles } from "../feasibility/filter-and-rank.ts";
import { searchNodes } from "../feasibility/search.ts";
import type { Draft } from "../plan/draft.ts";
import { expireOverdue } from "../reconcile/expire.ts";
import { type JobOutcome, SEE_NODES, type SlotEnd } from "../reconcile/outcome.ts";
import { placeReady } from "../reconcile/progress.ts";
import type { Reconciler } from "../reconcile/reconciler.ts";
import { reconcilerWith } from "../reconcile/slot-rules.ts";
import { stopOnDrainedNodes } from "../rollout/drain.ts";

/** An ops job runs once on each node that matched when it was submitted. */
export const ops: Reconciler = reconcilerWith({
  expire: expireOverdue,

  advance(draft, job) {
    stopOnDrainedNodes(draft, job.id);
    return placeReady(draft, job);
  },

  finish: (draft, job, slots) =>
    slots.length === 0 ? noNodeMatches(draft, job) : outcomeOf(draft, job, slots),
});

function noNodeMatches(draft: Draft, job: Job): JobOutcome {
  const { obstacles } = searchNodes(draft, job);
  const message = `No node matches this job: ${describeObstacles(obstacles)}`;
  return { failure: failure("NoMatchingNode", message, `${SEE_NODES}.`) };
}

/** Skipped nodes don't fail an ops job, unless it names them or there were no others. */
function outcomeOf(draft: Draft, job: Job, partitions: SlotEnd[]): JobOutcome {
  const count = (wanted: SlotEnd["status"]): number =>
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
