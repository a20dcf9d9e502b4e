// With `Update.Window`, each node gets a new version at once, as an execution that downloads it and
// waits. The rollout then only decides which of those executions may switch in their next window.
import { isDeepStrictEqual } from "node:util";
import { awaitsWindow, type Execution, isLive } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { isUpToDate, releaseOf, windowFor } from "../../../core/model/rollout.ts";
import { describeOpening, windowAt } from "../../../core/model/update-window.ts";
import { NEVER } from "../job/deadlines.ts";
import { attemptsBySlot, rolloutReachOf } from "../job/partitions.ts";
import type { Draft } from "../plan/draft.ts";

/** Lets the updates that the rollout has reached switch, and takes that back from the others. */
export function permitSwitches(draft: Draft, job: Job): void {
  if (!job.carried || !windowFor(job)) return;
  const isReached = rolloutReachOf(job);
  const isPaused = job.rollout?.pausedBecause !== undefined;
  for (const [slot, attempts] of attemptsBySlot(draft, job))
    for (const each of attempts.filter((each) => awaitsWindow(each) && isLive(each))) {
      const maySwitch = (!isPaused && isReached(slot, attempts)) || undefined;
      // A disconnected node can't be told, so its record keeps what the node last heard.
      if (maySwitch !== each.update?.maySwitch && draft.snapshot.presence(each.nodeId).connected)
        draft.updateExecution(each, { update: { ...each.update, maySwitch } });
    }
}

/** Why the updates of the current wave can't start, and when that may change. */
export function windowStatus(draft: Draft, job: Job): { waitsBecause?: string; dueMs: number } {
  const window = windowFor(job);
  const isWaiting = (each: Execution): boolean => isLive(each) && each.update?.maySwitch === true;
  if (!window) return { dueMs: NEVER };
  const { wallMs, steadyMs } = draft.now;
  const { opensAtMs = NEVER, closesAtMs = NEVER } = windowAt(window, wallMs) ?? {};
  if (opensAtMs <= wallMs) return { dueMs: steadyMs + closesAtMs - wallMs };
  // A slot without a copy starts the new version when the window opens, so that time is always due.
  const waits = draft.executionsOf(job.id).some(isWaiting);
  return {
    waitsBecause: waits ? describeOpening(opensAtMs) : undefined,
    dueMs: steadyMs + opensAtMs - wallMs,
  };
}

/** Whether an update waits for a version or a window that is no longer wanted, or has no copy to replace. */
export function isStaleUpdate(draft: Draft, job: Job, update: Execution): boolean {
  if (!awaitsWindow(update) || !isLive(update)) return false;
  const window = releaseOf(job, update.jobVersion)?.spec.Update?.Window;
  return (
    !isUpToDate(job, update) ||
    !isDeepStrictEqual(window, windowFor(job)) ||
    copiesBeside(draft, update).every(awaitsWindow)
  );
}

/** Whether an update waits on the copy's node. If the copy ends, the node starts its version again. */
export function isKeptByUpdate(draft: Draft, copy: Execution): boolean {
  return copiesBeside(draft, copy).some(awaitsWindow);
}

function copiesBeside(draft: Draft, { id, jobId, nodeId }: Execution): Execution[] {
  return draft.executionsOn(nodeId).filter((other) => other.jobId === jobId && other.id !== id);
}
