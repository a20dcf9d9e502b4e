import { failure } from "../../../core/base/failure.ts";
import { awaitsWindow, type Execution, isBidding, isLive } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning } from "../../../core/model/job-spec.ts";
import { isUpToDate, windowFor } from "../../../core/model/rollout.ts";
import { untolerated } from "../../../core/model/taints.ts";
import { failExecution } from "../job/lifecycle.ts";
import {
  attemptsBySlot,
  type OpenPartition,
  restartAt,
  rolloutReachOf,
} from "../job/partitions.ts";
import { stopAndPin } from "../job/pinned-replicas.ts";
import { placePartitions } from "../placement/placement.ts";
import type { Draft } from "../plan/draft.ts";
import { isMovable, moveOf } from "./replacement.ts";

/**
 * On a draining node, batch and ops work and movable replicas may run until the deadline. Daemons and
 * pinned replicas stop once the other work has gone, since that work may need them. A `NoExecute` taint
 * drains the jobs that don't tolerate it, with a deadline that has already passed.
 */
export function stopOnDrainedNodes(draft: Draft, jobId: string): void {
  const job = draft.liveJob(jobId);
  if (!job) return;
  for (const execution of draft.executionsOf(jobId).filter(isLive)) {
    const { nodeId, state } = execution;
    const taint = evictingTaint(draft, job, nodeId);
    const deadlineMs = taint === undefined ? deadlineOn(draft, execution) : 0;
    // An upload is little load, and stopping it would lose the result.
    if (deadlineMs === undefined || state === "Publishing") continue;
    // A disconnected node can't be told to stop, so a replacement would be a second copy.
    if (!draft.snapshot.presence(nodeId).connected && job.spec.Disconnect.ReplaceAfter === "never")
      continue;
    const isDue = deadlineMs <= draft.now.steadyMs;
    const message = `${nodeId} ${taint === undefined ? "is being drained" : `has the taint ${taint}`}`;
    const mayStopEarly = (): boolean => !isMovable(job.spec) && hasOnlyUnmovableWork(draft, nodeId);
    if (isBidding(execution) || (isLongRunning(job.spec) && (isDue || mayStopEarly()))) {
      stopAndPin(draft, jobId, [execution], message);
    } else if (taint !== undefined) {
      const hint = "To keep running on such a node, add the taint to the job's Tolerations.";
      failExecution(draft, execution, failure("Evicted", message, hint));
    } else if (isDue) {
      const hint = "Give the drain a longer --deadline.";
      const cause = failure("Drained", `${message}, and the deadline has passed`, hint);
      failExecution(draft, execution, cause);
    }
  }
}

/** Offers draining replicas to other nodes, which may decline, so the old copies run on. Returns retry times. */
export function moveOffDrainedNodes(draft: Draft, job: Job): number[] {
  if (!isMovable(job.spec)) return [];
  const isReached = rolloutReachOf(job);
  const moving = [...attemptsBySlot(draft, job)].flatMap(([slot, all]): OpenPartition[] => {
    const attempts = all.filter((each) => !awaitsWindow(each));
    const [only, another] = attempts.filter((each) => isLive(each) && each.state !== "Publishing");
    if (!only || another || deadlineOn(draft, only) === undefined) return [];
    // A move must not switch versions outside the job's window.
    const mustWait = !isUpToDate(job, only) && windowFor(job, only) !== undefined;
    const version = isReached(slot, attempts) && !mustWait ? undefined : job.rollout?.stableVersion;
    const tries = attempts.filter(({ sequence }) => sequence > only.sequence);
    const readySteadyMs = Math.max(restartAt(job, tries), draft.now.steadyMs);
    return [{ ...moveOf(only, readySteadyMs), version }];
  });
  const isReady = ({ readySteadyMs }: OpenPartition): boolean =>
    readySteadyMs <= draft.now.steadyMs;
  const { obstacles } = placePartitions(draft, job, moving.filter(isReady));
  return [
    ...obstacles.map(({ untilSteadyMs }) => untilSteadyMs),
    ...moving.filter((each) => !isReady(each)).map(({ readySteadyMs }) => readySteadyMs),
  ];
}

export function drainDeadlines(draft: Draft, live: Execution[]): number[] {
  return live
    .flatMap((execution) => deadlineOn(draft, execution) ?? [])
    .filter((atMs) => atMs > draft.now.steadyMs);
}

/** Whether the job has a replica on a draining node, which needs capacity elsewhere. */
export function waitsToMove(draft: Draft, { spec }: Job, live: Execution[]): boolean {
  return traitsOf(spec).hasReplicas === true && drainDeadlines(draft, live).length > 0;
}

/** A taint of the node that stops the job's work there. */
export function evictingTaint(draft: Draft, { spec }: Job, nodeId: string): string | undefined {
  return untolerated(draft.node(nodeId)?.node.arrangement, spec.Tolerations, "NoExecute");
}

function deadlineOn(draft: Draft, { nodeId }: Execution): number | undefined {
  return draft.node(nodeId)?.node.arrangement?.drainBySteadyMs;
}

function hasOnlyUnmovableWork(draft: Draft, nodeId: string): boolean {
  return [...draft.snapshot.executionsOn(nodeId)].every(({ jobId, id }) => {
    const execution = draft.execution(jobId, id);
    const spec = draft.liveJob(jobId)?.spec;
    return !execution || !isLive(execution) || !spec || (isLongRunning(spec) && !isMovable(spec));
  });
}
