import type { Job } from "../../../../core/model/job.ts";
import type { GangSpec } from "../../../../core/model/job-spec.ts";
import { expireOverdue } from "../../reconcile/expire.ts";
import type { Reconciler } from "../../reconcile/reconciler.ts";
import { stopOnDrainedNodes } from "../../rollout/drain.ts";
import { advanceGang } from "./advance.ts";
import { handleEndedMembers } from "./expire.ts";

/** A gang's members start together, on nodes that are all reserved in one plan. */
export const gang: Reconciler = {
  expire(draft, job) {
    if (!expireOverdue(draft, job)) return;
    stopOnDrainedNodes(draft, job.id);
    handleEndedMembers(draft, job.id, gangSpecOf(job));
  },

  advance(draft, job) {
    advanceGang(draft, job, gangSpecOf(job));
    return [];
  },

  // If this gang does not fit, an equal one does not either, unless nodes refused this one.
  blocksLane: (draft, job) =>
    !job.gang?.formation &&
    !job.claim &&
    draft.executionsOf(job.id).every(({ refusal }) => !refusal),
};

function gangSpecOf({ spec }: Job): GangSpec {
  return spec.Gang as GangSpec;
}
