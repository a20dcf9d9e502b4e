import { type Backoff, backoffMs } from "../../../core/base/backoff.ts";
import { parseDuration } from "../../../core/base/duration.ts";
import { blameFor, type Failure, mayHaveRunFailure } from "../../../core/base/failure.ts";
import { groupBy } from "../../../core/base/group-by.ts";
import { countBefore } from "../../../core/base/sorted-names.ts";
import { awaitsWindow, type Execution, isLive } from "../../../core/model/execution.ts";
import type { Job, SlotKey } from "../../../core/model/job.ts";
import {
  isLongRunning,
  isPerNode,
  runsAtMostOnce,
  selectsNode,
} from "../../../core/model/job-spec.ts";
import { canNeverWork, RESTART_DELAY_MS_MAX, STABLE_RUN_MS } from "../../../core/model/restart.ts";
import { isUpToDate, jobAt, windowFor } from "../../../core/model/rollout.ts";
import { isPreference } from "../../../core/model/selectors.ts";
import { slotOf } from "../../../core/model/slots.ts";
import { closedUntilMs } from "../../../core/model/update-window.ts";
import type { Draft } from "../plan/draft.ts";
import { labelConditionsOf } from "../plan/node-index.ts";

export const SYSTEM_RETRIES_MAX = 5;
const SYSTEM_BACKOFF: Backoff = { firstMs: 1000, maxMs: 60_000 };
const RESTART_BACKOFF: Backoff = { firstMs: 1000, maxMs: RESTART_DELAY_MS_MAX };

/** A slot that needs a node, from `readySteadyMs` on. */
export interface OpenPartition {
  status: "open";
  index: number;
  /** The node that the slot must run on, if there is one. */
  nodeId?: string;
  readySteadyMs: number;
  previousId?: string;
  /** The stable version, if the slot is to run it because the rollout has not reached the slot. */
  version?: number;
  update?: Execution["update"];
}

type PartitionStatus =
  | Omit<OpenPartition, "index" | "nodeId">
  | {
      status: "active";
      /** Set if the slot runs an earlier version, and the rollout has reached it or has a window. */
      outdated?: Pick<OpenPartition, "readySteadyMs" | "previousId"> & {
        old: Execution;
        tries: Execution[];
        isReached: boolean;
      };
    }
  | { status: "completed" | "skipped" }
  | { status: "failed"; failure: Failure };

export type Partition = PartitionStatus & Pick<OpenPartition, "index" | "nodeId">;

/** The status of each of the job's slots. */
export function partitionsOf(draft: Draft, job: Job): Partition[] {
  const { spec } = job;
  const isReached = rolloutReachOf(job);
  return [...attemptsBySlot(draft, job)].map(([slot, attempts]) => {
    const place =
      typeof slot === "string"
        ? { index: 0, nodeId: slot }
        : { index: slot, nodeId: job.homes?.[slot]?.nodeId };
    if (isLongRunning(spec)) {
      const getsLatest = isReached(slot, attempts) && !mustRestartStable(draft, job, attempts);
      return { ...place, ...serviceStatusOf(job, attempts, getsLatest) };
    }
    if (attempts.some(isLive)) return { ...place, status: "active" };
    const outcome = outcomeOf(job, attempts, isPerNode(spec) && !draft.nodeRecord(String(slot)));
    return outcome.status === "open" && job.mayHaveRun
      ? { ...place, status: "failed", failure: mayHaveRunFailure() }
      : { ...place, ...outcome };
  });
}

export function readyPartitionsOf(draft: Draft, job: Job): OpenPartition[] {
  return partitionsOf(draft, job).filter(
    (each): each is OpenPartition =>
      each.status === "open" && each.readySteadyMs <= draft.now.steadyMs,
  );
}

/** Every slot that the job should have, with its executions, oldest first. */
export function attemptsBySlot(draft: Draft, job: Job): Map<SlotKey, Execution[]> {
  const { spec } = job;
  const attempts = groupBy(draft.executionsOf(job.id), (execution) => slotOf(spec, execution));
  return new Map(
    slotsOf(draft, job).map((slot) => [
      slot,
      (attempts.get(slot) ?? []).sort((a, b) => a.sequence - b.sequence),
    ]),
  );
}

function slotsOf(draft: Draft, job: Job): SlotKey[] {
  const { id, spec, targets } = job;
  if (!isPerNode(spec)) return Array.from({ length: spec.Count }, (_, index) => index);
  const scope = draft.scopeOf(id);
  if (!scope) return targets ?? matchingNodes(draft, spec);
  return [...scope].filter((nodeId) =>
    targets ? targets[countBefore(targets, nodeId)] === nodeId : isMatching(draft, spec, nodeId),
  );
}

export function executionsInSlotOf(draft: Draft, { id, spec }: Job, one: Execution): Execution[] {
  if (isPerNode(spec) && !one.firedBy) return draft.executionsInSlot(id, one.nodeId);
  return draft.executionsOf(id).filter((other) => slotOf(spec, other) === slotOf(spec, one));
}

/** Returns a test of whether the rollout has reached a slot, which then runs the job's latest version. */
export function rolloutReachOf(job: Job): (slot: SlotKey, attempts: Execution[]) => boolean {
  const { rollout } = job;
  if (!rollout) return () => true;
  const wave = new Set(rollout.wave);
  return (slot, attempts) => {
    // A decline does not count, or all slots that declined for a while would get the version at once.
    const last = attempts.findLast(
      (each) =>
        isUpToDate(job, each) &&
        !awaitsWindow(each) &&
        (isLive(each) || each.run > 0 || each.failure),
    );
    // If the version cuts nodes off, a replica that moved with it would cut off one node after another.
    const isLost = last?.failure?.code === "NodeLost" && !last.isHealthy;
    if (isLost && rollout.pausedBecause !== undefined) return false;
    return last !== undefined || wave.has(slot);
  };
}

/** Whether a slot that lost its copy before it switched must start the stable version, as its window is closed. */
function mustRestartStable({ now }: Draft, job: Job, attempts: Execution[]): boolean {
  const window = job.rollout && windowFor(job);
  if (!window || attempts.some(isLive)) return false;
  const old = attempts.findLast((each) => !isUpToDate(job, each));
  // If the old version failed by itself, the new one may be its fix, and starts at once.
  if (!old || (old.failure && old.failure.code !== "NodeLost")) return false;
  const hasSwitched = attempts.some((each) => isUpToDate(job, each) && !awaitsWindow(each));
  return !hasSwitched && closedUntilMs(window, now.wallMs) !== undefined;
}

function serviceStatusOf(job: Job, attempts: Execution[], isReached: boolean): PartitionStatus {
  const tries = attempts.filter((each) => isUpToDate(job, each));
  const old = attempts.findLast((each) => isLive(each) && each.state !== "Publishing");
  // With a window, every node downloads the version at once, and waits for the rollout to reach it.
  if (job.rollout && !isReached && !(old && windowFor(job, old))) {
    if (attempts.some(isLive)) return { status: "active" };
    const stable = jobAt(job, job.rollout.stableVersion);
    const stableAttempts = attempts.filter((each) => isUpToDate(stable, each));
    const next = restartOf(job, stableAttempts);
    // If the stable version can never work, the slot waits for the rollout to reach it.
    return next.status === "open" ? { ...next, version: stable.version } : { status: "active" };
  }
  if (tries.some(isLive)) return { status: "active" };
  const next = restartOf(job, tries);
  if (!old) return next;
  // A preempted copy is giving up its capacity, so the new version can't take it over.
  if (old.eviction) return { status: "active" };
  return {
    status: "active",
    outdated: next.status === "open" ? { ...next, old, tries, isReached } : undefined,
  };
}

type Selection = Pick<Job["spec"], "Nodes" | "Constraints">;

/** The approved nodes that the job selects, sorted by name. */
export function matchingNodes(draft: Draft, spec: Selection): string[] {
  const required = spec.Constraints.filter((constraint) => !isPreference(constraint));
  const lists = draft.snapshot.nodeIndex.narrowest(labelConditionsOf(required));
  // The index does not know of changes in this plan.
  const candidates =
    spec.Nodes ??
    (lists
      ? [...new Set([...lists.flat(), ...draft.changedNodeIds])]
      : draft.snapshot.sortedNodeIds());
  return candidates.filter((nodeId) => isMatching(draft, spec, nodeId)).sort();
}

function isMatching(draft: Draft, spec: Selection, nodeId: string): boolean {
  const node = draft.nodeRecord(nodeId);
  return node?.membership === "APPROVED" && selectsNode(spec, nodeId, node.info.labels);
}

function outcomeOf(job: Job, executions: Execution[], isNodeGone: boolean): PartitionStatus {
  if (executions.some(({ state }) => state === "Completed")) return { status: "completed" };
  const isSkipped = isNodeGone || executions.some(({ state }) => state === "Skipped");
  const failed = executions.filter(({ failure }) => failure);
  const last = failed.at(-1);
  if (!last?.failure)
    return isSkipped ? { status: "skipped" } : openFrom(job.submittedSteadyMs, executions);

  const blame = blameFor(last.failure);
  const alike = failed.filter(({ failure }) => failure && blameFor(failure) === blame);
  // A failed upload is not retried here, because the task has run and its result is kept on the node.
  const isFinal = isSkipped || last.failure.code === "UploadFailed";
  const delayMs = isFinal ? undefined : retryDelayMs(job, blame, alike.length);
  if (delayMs === undefined) return { status: "failed", failure: last.failure };
  return openFrom(last.changedSteadyMs + delayMs, executions, last);
}

/** A later preemption restarts the wait, and so the QueueTimeout. */
function openFrom(
  readySteadyMs: number,
  executions: Execution[],
  previous?: Execution,
): PartitionStatus {
  const preempted = executions.findLast(({ eviction }) => eviction);
  return preempted && preempted.changedSteadyMs > readySteadyMs
    ? { status: "open", readySteadyMs: preempted.changedSteadyMs, previousId: preempted.id }
    : { status: "open", readySteadyMs, previousId: previous?.id };
}

/** The delay before the next attempt, or nothing if no retry is left. */
export function retryDelayMs(
  { spec }: Job,
  blame: ReturnType<typeof blameFor>,
  failures: number,
): number | undefined {
  if (blame === "task" && failures <= spec.Retry.Attempts) return parseDuration(spec.Retry.Backoff);
  if (blame === "system" && failures <= SYSTEM_RETRIES_MAX && !runsAtMostOnce(spec)) {
    return backoffMs(SYSTEM_BACKOFF, failures);
  }
  return undefined;
}

/** A service's or a daemon's task is restarted however it ends, unless it can never work. */
function restartOf(job: Job, executions: Execution[]): PartitionStatus {
  const last = executions.findLast(hasRun);
  if (canNeverWork(last?.failure)) return { status: "failed", failure: last.failure };
  return openFrom(restartAt(job, executions), executions, last);
}

/** When the restart backoff after these executions ends. */
export function restartAt(job: Job, executions: Execution[]): number {
  const ended = executions.filter(hasRun);
  const last = ended.at(-1);
  if (!last) return job.submittedSteadyMs;
  const lastStable = ended.findLastIndex(
    (each) => each.changedSteadyMs - each.createdSteadyMs >= STABLE_RUN_MS,
  );
  return last.changedSteadyMs + backoffMs(RESTART_BACKOFF, ended.length - Math.max(lastStable, 0));
}

function hasRun({ state }: Execution): boolean {
  return state === "Completed" || state === "Failed";
}
