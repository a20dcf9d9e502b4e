import { isLive } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { isPerNode } from "../../../core/model/job-spec.ts";
import { WAITING_FOR_MATCH } from "../../../core/model/status-messages.ts";
import { unpinNodes } from "../job/pinned-replicas.ts";
import { expireOverdue } from "../reconcile/expire.ts";
import { combinedOutcome, queueTimeout } from "../reconcile/outcome.ts";
import { placeReady } from "../reconcile/progress.ts";
import type { Reconciler } from "../reconcile/reconciler.ts";
import { reconcilerWith, type SlotRules } from "../reconcile/slot-rules.ts";
import { moveOffDrainedNodes, stopOnDrainedNodes, waitsToMove } from "../rollout/drain.ts";
import { dropUnwanted, RECHECK_MS } from "../rollout/replacement.ts";
import { advanceRollout, checkRolloutHealth, type RolloutStatus } from "../rollout/rollout.ts";

const RULES: SlotRules = {
  expire(draft, job) {
    if (!expireOverdue(draft, job)) return;
    // Each step may change the job, so the next one reads it again.
    checkRolloutHealth(draft, draft.liveJob(job.id) ?? job);
    unpinNodes(draft, job.id);
    dropUnwanted(draft, draft.liveJob(job.id) ?? job);
  },

  advance(draft, { id }) {
    stopOnDrainedNodes(draft, id);
    const rollout = advanceRollout(draft, id);
    const job = draft.liveJob(id);
    if (!job) return undefined;
    const progress = placeReady(draft, job);
    // No event tells the job that a waiting replica can no longer be placed, so a timer moves the wave on.
    const mayStall = job.rollout && !isPerNode(job.spec) && progress.placement.unplaced.length > 0;
    const recheckMs = mayStall ? [draft.now.steadyMs + RECHECK_MS] : [];
    return {
      ...progress,
      dueMs: [
        ...progress.dueMs,
        ...rollout.dueMs,
        ...recheckMs,
        ...moveOffDrainedNodes(draft, job),
      ],
      wantsCapacity:
        progress.wantsCapacity || waitsToMove(draft, job, draft.executionsOf(id).filter(isLive)),
      runningMessage: rolloutMessage(job, rollout) ?? progress.runningMessage,
    };
  },

  finish: (_draft, _job, slots) => (slots.length > 0 ? combinedOutcome(slots) : undefined),
};

/** A service keeps `Count` replicas running, each on another node. */
export const service: Reconciler = reconcilerWith({
  ...RULES,
  emptyMessage: "Scaled to zero",
  timeOut: (draft, job, { placement }) => queueTimeout(draft, job, placement),
});

/** A daemon keeps one copy running on every matching node, and waits for a node without limit. */
export const daemon: Reconciler = reconcilerWith({ ...RULES, emptyMessage: WAITING_FOR_MATCH });

function rolloutMessage(job: Job, { obstacle }: RolloutStatus): string | undefined {
  const { version, rollout } = job;
  if (rollout?.pausedBecause !== undefined)
    return `Running. The rollout of version ${version} is paused, because ${rollout.pausedBecause}`;
  if (obstacle !== undefined)
    return `Running. Version ${version} waits for a node that can run it: ${obstacle}`;
  if (rollout?.waitsBecause !== undefined)
    return `Running. The rollout of version ${version} waits, because ${rollout.waitsBecause}`;
  return rollout && `Running, and rolling out version ${version}`;
}
