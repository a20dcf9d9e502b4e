import { countsAgainstVersion, type Failure } from "../../../core/base/failure.ts";
import { groupBy } from "../../../core/base/group-by.ts";
import {
  awaitsApproval,
  awaitsWindow,
  type Execution,
  isLive,
  isPlaced,
} from "../../../core/model/execution.ts";
import type { Job, Rollout, SlotKey } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isUpToDate, jobAt, type SLOT_STATES, windowFor } from "../../../core/model/rollout.ts";
import { isWaitingToSwitch } from "../../../core/model/status-messages.ts";
import { windowAt } from "../../../core/model/update-window.ts";
import { blocked, describeObstacles, obstacleOn } from "../feasibility/filter-and-rank.ts";
import { searchNodes } from "../feasibility/search.ts";
import { attemptsBySlot, rolloutReachOf } from "../job/partitions.ts";
import type { Draft } from "../plan/draft.ts";
import { needsOfJob } from "../plan/job-needs.ts";
import type { Obstacle } from "../plan/obstacle.ts";
import {
  isMovable,
  lastLateFailure,
  recheckAt,
  reportsHealth,
  whyNotInPlaceOf,
} from "./replacement.ts";

/** A rollout waits this long for a disconnected node, so that a brief outage does not add a canary. */
const OUTAGE_MS_MAX = 30_000;
/** After this many node errors, a node is still retried, but the rollout no longer waits for it. */
const NODE_ERRORS_MAX = 3;

/** The progress of the job's version in one slot. */
export interface SlotProgress {
  slot: SlotKey;
  nodeId?: string;
  state: (typeof SLOT_STATES)[number];
  reason: string;
  /** The version that runs in the slot. */
  version?: number;
  runsStable: boolean;
  /** When the slot's disconnected node will count as offline. */
  offlineAtSteadyMs?: number;
  /** The wall time at which an `Idle` slot got the version. */
  idleSinceMs?: number;
  /** When to check an `Unable` slot again. */
  recheckAtSteadyMs?: number;
}

export function progressOf(draft: Draft, job: Job): SlotProgress[] {
  const { spec, rollout } = job;
  const stable = jobAt(job, rollout?.stableVersion ?? job.version);
  const needs = needsOfJob(job);
  const elsewhere = traitsOf(spec).hasReplicas ? searchNodes(draft, job) : undefined;
  const hasCapacityElsewhere = elsewhere !== undefined && elsewhere.ranked.length > 0;
  const isReached = rolloutReachOf(job);
  const observed = rollout ?? job.monitoring;
  const overlooked = new Set(observed?.overlooked);
  const isChecked = spec.Tasks[0].HealthCheck !== undefined && !spec.Trigger;
  return [...attemptsBySlot(draft, job)].map(([slot, attempts]): SlotProgress => {
    const tries = attempts.filter((each) => isUpToDate(job, each));
    const running = attempts.findLast((each) => isLive(each) && each.run > 0);
    const nodeId =
      typeof slot === "string" ? slot : (attempts.findLast(isLive) ?? job.homes?.[slot])?.nodeId;
    const at = (state: SlotProgress["state"], reason = ""): SlotProgress => ({
      slot,
      nodeId,
      state,
      reason,
      version: running?.jobVersion,
      runsStable: running !== undefined && isUpToDate(stable, running),
    });
    const unable = (obstacle: Obstacle): SlotProgress => ({
      ...at("Unable", obstacle.reason),
      recheckAtSteadyMs: recheckAt(draft, job, obstacle),
    });

    const failures = observed ? tries.filter(isVersionFailure) : [];
    const failed = failures.find((each) => !overlooked.has(each.nodeId));
    if (failed) return { ...at("Failed", whyItFailed(failed)), nodeId: failed.nodeId };
    const lateFailure = running && !isUpToDate(job, running) && lastLateFailure(job, tries);
    if (lateFailure)
      return at("Failed", `stays on version ${running.jobVersion}: ${whyItFailed(lateFailure)}`);
    // During a rollout, an execution that was once healthy counts. Afterwards, it must still be running.
    const showsHealth = (each: Execution): boolean => {
      // Trigger statistics are read only during a rollout and its monitoring.
      if (each.awaitsRun && (observed || !each.tallyBaseline)) return false;
      if (each.isHealthy) return rollout !== undefined || isLive(each);
      return each === running && !each.update && !isChecked;
    };
    const view = nodeId === undefined ? undefined : draft.node(nodeId);
    if (tries.some(showsHealth)) {
      if (!rollout && !view?.presence.connected) return at("Offline");
      const isCheckedOnce = isChecked && !reportsHealth(view);
      return at("Healthy", isCheckedOnce ? "has an older agent, which checked it only once" : "");
    }

    const state = isReached(slot, attempts) ? "Starting" : "Waiting";
    if (view && !view.presence.connected) {
      const offlineAtSteadyMs =
        view.presence.sinceSteadyMs + (tries.some(isLive) ? OUTAGE_MS_MAX : 0);
      return offlineAtSteadyMs <= draft.now.steadyMs
        ? at("Offline")
        : { ...at(state, "is disconnected"), offlineAtSteadyMs };
    }
    const ignored = failures.findLast((each) => each.nodeId === tries.at(-1)?.nodeId);
    if (ignored) return at("Unable", `failed, which the rollout ignores: ${whyItFailed(ignored)}`);
    const nodeError = repeatedNodeErrorIn(tries);
    if (nodeError) return at("Unable", `keeps failing to run it: ${nodeError.message}`);
    const starting = tries.findLast(isLive);
    if (starting?.awaitsRun)
      return { ...at("Idle", "has had no successful run yet"), idleSinceMs: starting.createdAtMs };
    if (starting) return at(state, whyStarting(starting));
    if (hasCapacityElsewhere && (!view || isMovable(spec))) return at(state);
    if (!view) {
      const reason = `has no node: ${describeObstacles(elsewhere?.obstacles ?? [])}`;
      return unable(blocked("", reason, false));
    }
    const obstacle = running
      ? whyNotInPlaceOf(draft, job, running, tries)
      : obstacleOn(draft, view, job, needs, tries);
    return obstacle ? unable(obstacle) : at(state);
  });
}

function whyStarting(execution: Execution): string | undefined {
  const { warning, message, update } = execution;
  if (awaitsApproval(execution)) return "holds its bid for approval";
  if (warning !== undefined || !awaitsWindow(execution)) return warning;
  if (!isWaitingToSwitch(message)) return "is downloading it";
  return `has downloaded it, and waits for ${update?.maySwitch ? "the window" : "its wave"}`;
}

export function inState(slots: SlotProgress[], ...wanted: SlotProgress["state"][]): SlotProgress[] {
  return slots.filter(({ state }) => wanted.includes(state));
}

export function nameOf({ nodeId, slot }: SlotProgress): string {
  return nodeId ?? `replica ${slot}`;
}

/** The nodes that got the version, and then disconnected or kept failing to run it. */
export function lostNodesOf(draft: Draft, job: Job): string[] {
  const overlooked = new Set(job.rollout?.overlooked);
  const tries = draft
    .executionsOf(job.id)
    .filter((each) => each.update && isUpToDate(job, each) && (isPlaced(each) || each.failure))
    // An update that has only been downloaded can't have harmed its node.
    .filter((each) => !awaitsWindow(each) || mayHaveSwitched(draft, job, each));
  return [...groupBy(tries, ({ nodeId }) => nodeId)]
    .filter(([nodeId, own]) => {
      const presence = draft.node(nodeId)?.presence;
      if (!presence || overlooked.has(nodeId) || own.some(({ isHealthy }) => isHealthy))
        return false;
      const isSilent =
        !presence.connected && presence.sinceSteadyMs + OUTAGE_MS_MAX <= draft.now.steadyMs;
      return isSilent || repeatedNodeErrorIn(own) !== undefined;
    })
    .map(([nodeId]) => nodeId);
}

/** Whether a waiting update had the permission to switch in a window that its node has not reported on. */
function mayHaveSwitched(draft: Draft, job: Job, { nodeId, update }: Execution): boolean {
  const window = windowFor(job);
  if (!window || !update?.maySwitch) return false;
  const { sinceMs, heardAtMs = sinceMs } = draft.snapshot.presence(nodeId);
  const opensAtMs = windowAt(window, heardAtMs)?.opensAtMs;
  return opensAtMs !== undefined && opensAtMs + OUTAGE_MS_MAX <= draft.now.wallMs;
}

/** The nodes whose failures a rollout ignores once a user has resumed it. */
export function nodesToIgnore(draft: Draft, job: Job, { overlooked = [] }: Rollout): string[] {
  const failedOn = draft
    .executionsOf(job.id)
    .filter((each) => isUpToDate(job, each) && isVersionFailure(each))
    .map(({ nodeId }) => nodeId);
  return [...new Set([...overlooked, ...failedOn, ...lostNodesOf(draft, job)])];
}

function repeatedNodeErrorIn(tries: Execution[]): Failure | undefined {
  const errors = tries.flatMap(({ failure }) =>
    failure?.type === "NodeError" || failure?.type === "RestoreError" ? failure : [],
  );
  return errors.length >= NODE_ERRORS_MAX ? errors.at(-1) : undefined;
}

function isVersionFailure(execution: Execution): boolean {
  const { state, failure, update, isHealthy, failingBecause } = execution;
  if (failingBecause !== undefined) return true;
  // A clean exit is a fault only before an update is healthy. Later restarts have no `HealthyAfter`.
  if (state === "Completed") return update !== undefined && !isHealthy;
  return state === "Failed" && failure !== undefined && countsAgainstVersion(failure);
}

function whyItFailed({ failure, failingBecause }: Execution): string {
  return failingBecause ?? failure?.message ?? "It exited before it was healthy";
}
