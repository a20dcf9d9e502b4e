import { isLive } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { WAITING_FOR_MATCH } from "../../../core/model/status-messages.ts";
import { unpinNodes } from "../job/pinned-replicas.ts";
import type { Placement } from "../placement/placement.ts";
import type { Draft } from "../plan/draft.ts";
import { expireOverdue } from "../reconcile/expire.ts";
import { combinedOutcome, endJob, type JobOutcome, queueTimeout } from "../reconcile/outcome.ts";
import { placeReady, recordProgress } from "../reconcile/progress.ts";
import type { Reconciler } from "../reconcile/reconciler.ts";
import { moveOffDrainedNodes, stopOnDrainedNodes, waitsToMove } from "../rollout/drain.ts";
import { dropUnwanted } from "../rollout/replacement.ts";
import { advanceRollout, checkRolloutHealth, type RolloutStatus } from "../rollout/rollout.ts";

/** A service keeps `Count` replicas running, each on another node. */
export const service: Reconciler = longRunning("Scaled to zero", queueTimeout);

/** A daemon keeps one copy running on every matching node, and waits for a node without limit. */
export const daemon: Reconciler = longRunning(WAITING_FOR_MATCH, () => undefined);

/** `emptyMessage` describes a job with no slots. `checkTimeout` may end one that has unplaced slots. */
function longRunning(
  emptyMessage: string,
  checkTimeout: (draft: Draft, job: Job, placement: Placement) => JobOutcome | undefined,
): Reconciler {
  return {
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
      if (!job) return [];
      const progress = placeReady(draft, job);
      const moveDueMs = moveOffDrainedNodes(draft, job);
      const { partitions, placement, isFinished } = progress;
      const isEmpty = partitions.length === 0;
      const outcome =
        isFinished && !isEmpty ? combinedOutcome(partitions) : checkTimeout(draft, job, placement);
      if (outcome) endJob(draft, job, outcome);
      else
        recordProgress(draft, job, {
          ...progress,
          dueMs: [...progress.dueMs, ...rollout.dueMs, ...moveDueMs],
          wantsCapacity:
            progress.wantsCapacity ||
            waitsToMove(draft, job, draft.executionsOf(id).filter(isLive)),
          waitingMessage: isEmpty ? emptyMessage : progress.waitingMessage,
          runningMessage: rolloutMessage(job, rollout) ?? progress.runningMessage,
        });
      return [];
    },
  };
}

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
