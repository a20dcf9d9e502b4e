import { type Failure, speaksAgainstVersion } from "../../../core/base/failure.ts";
import { groupBy } from "../../../core/base/group-by.ts";
import { awaitsApproval, type Execution, isLive, isPlaced } from "../../../core/model/execution.ts";
import { needsOf } from "../../../core/model/fit.ts";
import type { Job, Rollout, SlotKey } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import {
  HEALTH_REPORTS,
  isUpToDate,
  jobAt,
  type SLOT_STATES,
} from "../../../core/model/rollout.ts";
import {
  describeObstacles,
  type Obstacle,
  obstacleOn,
  rankNodes,
} from "../feasibility/filter-and-rank.ts";
import { NEVER } from "../job/deadlines.ts";
import { attemptsBySlot, turnsOf } from "../job/partitions.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { isMovable, lastFailedTrial, recheckAt, whyNotInPlaceOf } from "./replacement.ts";

/** A node that is trying the version is waited for this long, so that a blip does not cost a second canary. */
const BLIP_MS_MAX = 30_000;
/** A node that has let the version down this often is still tried, but no longer waited for. */
const SETBACKS_MAX = 3;

/** How far a job's version has come on one share. */
export interface SlotProgress {
  slot: SlotKey;
  nodeId?: string;
  state: (typeof SLOT_STATES)[number];
  reason: string;
  /** The version that runs there. */
  version?: number;
  runsStable: boolean;
  /** Its node is not connected, and will count as offline from then on. */
  awayAtSteadyMs?: number;
  /** For one that is `Idle`: when it got the version, by the wall clock. */
  idleSinceMs?: number;
  /** When what makes it `Unable` may have passed. */
  recheckAtSteadyMs?: number;
}

export function progressOf(draft: Draft, job: Job): SlotProgress[] {
  const { spec, rollout } = job;
  const stable = jobAt(job, rollout?.stableVersion ?? job.version);
  const needs = needsOf(spec, spec.Tasks[0]);
  const elsewhere = traitsOf(spec).hasReplicas ? rankNodes(draft, job, needs) : undefined;
  const hasCapacityElsewhere = elsewhere !== undefined && elsewhere.ranked.length > 0;
  const hasItsTurn = turnsOf(job);
  const judged = rollout ?? job.monitoring;
  const overlooked = new Set(judged?.overlooked);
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

    const failures = judged ? tries.filter(speaksAgainst) : [];
    const failed = failures.find((each) => !overlooked.has(each.nodeId));
    if (failed) return { ...at("Failed", whyItFailed(failed)), nodeId: failed.nodeId };
    const lastTrial = running && !isUpToDate(job, running) && lastFailedTrial(job, tries);
    if (lastTrial)
      return at("Failed", `stays on version ${running.jobVersion}: ${whyItFailed(lastTrial)}`);
    // A rollout asks whether the version has proved itself. Afterwards, it is whether it runs.
    const isProof = (each: Execution): boolean => {
      // Tallies are read only while the version is judged.
      if (each.awaitsRun && (judged || !each.tallyBaseline)) return false;
      if (each.isHealthy) return rollout !== undefined || isLive(each);
      return each === running && !each.update && !isChecked;
    };
    const view = nodeId === undefined ? undefined : draft.node(nodeId);
    if (tries.some(isProof)) {
      if (!rollout && !view?.presence.connected) return at("Offline");
      const isCheckedOnce = isChecked && !judgesInFull(view);
      return at("Healthy", isCheckedOnce ? "has an older agent, which checked it only once" : "");
    }

    const state = hasItsTurn(slot, attempts) ? "Starting" : "Waiting";
    if (view && !view.presence.connected) {
      const awayAtSteadyMs = view.presence.sinceSteadyMs + (tries.some(isLive) ? BLIP_MS_MAX : 0);
      return awayAtSteadyMs <= draft.now.steadyMs
        ? at("Offline")
        : { ...at(state, "is disconnected"), awayAtSteadyMs };
    }
    const excused = failures.findLast((each) => each.nodeId === tries.at(-1)?.nodeId);
    if (excused) return at("Unable", `failed, which was overlooked: ${whyItFailed(excused)}`);
    const setback = repeatedSetbackAmong(tries);
    if (setback) return at("Unable", `keeps failing to run it: ${setback.message}`);
    const trying = tries.findLast(isLive);
    if (trying?.awaitsRun)
      return { ...at("Idle", "has had no successful run yet"), idleSinceMs: trying.createdAtMs };
    if (trying)
      return at(state, awaitsApproval(trying) ? "holds its bid for approval" : trying.warning);
    if (hasCapacityElsewhere && (!view || isMovable(spec))) return at(state);
    if (!view) {
      const reason = `has no node: ${describeObstacles(elsewhere?.obstacles ?? [])}`;
      return unable({ nodeId: "", reason, final: false, untilSteadyMs: NEVER });
    }
    const obstacle = running
      ? whyNotInPlaceOf(draft, job, running, tries)
      : obstacleOn(draft, view, job, needs, tries);
    return obstacle ? unable(obstacle) : at(state);
  });
}

export function judgesInFull(view: NodeView | undefined): boolean {
  return view?.node.info.features?.includes(HEALTH_REPORTS) ?? false;
}

export function inState(slots: SlotProgress[], ...wanted: SlotProgress["state"][]): SlotProgress[] {
  return slots.filter(({ state }) => wanted.includes(state));
}

export function nameOf({ nodeId, slot }: SlotProgress): string {
  return nodeId ?? `replica ${slot}`;
}

/** The nodes that were given the version, and then fell silent or kept failing to run it. */
export function casualtiesOf(draft: Draft, job: Job): string[] {
  const overlooked = new Set(job.rollout?.overlooked);
  const tries = draft
    .executionsOf(job.id)
    .filter((each) => each.update && isUpToDate(job, each) && (isPlaced(each) || each.failure));
  return [...groupBy(tries, ({ nodeId }) => nodeId)]
    .filter(([nodeId, own]) => {
      const presence = draft.node(nodeId)?.presence;
      if (!presence || overlooked.has(nodeId) || own.some(({ isHealthy }) => isHealthy))
        return false;
      const isSilent =
        !presence.connected && presence.sinceSteadyMs + BLIP_MS_MAX <= draft.now.steadyMs;
      return isSilent || repeatedSetbackAmong(own) !== undefined;
    })
    .map(([nodeId]) => nodeId);
}

/** The nodes that a rollout passes over once someone has told it to go on. */
export function overlookedAfter(draft: Draft, job: Job, { overlooked = [] }: Rollout): string[] {
  const failedOn = draft
    .executionsOf(job.id)
    .filter((each) => isUpToDate(job, each) && speaksAgainst(each))
    .map(({ nodeId }) => nodeId);
  return [...new Set([...overlooked, ...failedOn, ...casualtiesOf(draft, job)])];
}

function repeatedSetbackAmong(tries: Execution[]): Failure | undefined {
  const setbacks = tries.flatMap(({ failure }) =>
    failure?.type === "NodeError" || failure?.type === "RestoreError" ? failure : [],
  );
  return setbacks.length >= SETBACKS_MAX ? setbacks.at(-1) : undefined;
}

function speaksAgainst(execution: Execution): boolean {
  const { state, failure, update, isHealthy, failingBecause } = execution;
  if (failingBecause !== undefined) return true;
  // A restart after the trial is not watched for `HealthyAfter`, so its clean exit is no fault.
  if (state === "Completed") return update !== undefined && !isHealthy;
  return state === "Failed" && failure !== undefined && speaksAgainstVersion(failure);
}

function whyItFailed({ failure, failingBecause }: Execution): string {
  return failingBecause ?? failure?.message ?? "It exited before it was healthy";
}
