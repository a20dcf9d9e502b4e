import { listSome, plural } from "../../../core/base/messages.ts";
import type { Job, Rollout } from "../../../core/model/job.ts";
import { releaseOf, updatePolicyOf, waveSizeOf } from "../../../core/model/rollout.ts";
import { submitJob } from "../job/lifecycle.ts";
import type { Draft } from "../plan/draft.ts";
import type { CauseOf } from "../plan/evaluation.ts";
import { byLowestRisk, nextCanaries, spareCanariesAmong, whyAwaitsRun } from "./canaries.ts";
import { advanceMonitoring, rolloutOf, startMonitoring } from "./monitoring.ts";
import {
  inState,
  lostNodesOf,
  nameOf,
  nodesToIgnore,
  progressOf,
  type SlotProgress,
} from "./progress.ts";
import { replaceOutdated } from "./replacement.ts";
import { checkedByTriggerStats, readTriggerStats, STATS_CHECK_MS } from "./trigger-stats.ts";
import { permitSwitches, windowStatus } from "./waiting-updates.ts";

/** A rollout pauses when its lost nodes exceed its healthy nodes plus its canaries by more than this. */
const LOST_NODES_MARGIN = 1;

/** Reverts, or pauses, a version that has failed somewhere during its rollout or its monitoring. */
export function checkRolloutHealth(draft: Draft, job: Job): void {
  const rollout = rolloutOf(job);
  if (!rollout) return;
  readTriggerStats(draft, job);
  const failed = progressOf(draft, job).find(({ state }) => state === "Failed");
  if (!failed) return;
  const reason = `it failed on ${failed.nodeId}. ${failed.reason}`;
  // Reverting a revert would bring back the version that failed.
  if (updatePolicyOf(job.spec).AutoRevert && !job.revert && !rollout.isRevert)
    revertToStable(draft, job, rollout, { reason });
  else if (!needsResume(rollout)) pause(draft, job, rollout, reason);
}

export interface RolloutStatus {
  dueMs: number[];
  /** Why no node has taken the version, if none is about to. */
  obstacle?: string;
}

/** Starts the next wave once the slots of the previous wave are healthy. */
export function advanceRollout(draft: Draft, jobId: string): RolloutStatus {
  for (;;) {
    const job = draft.liveJob(jobId);
    if (!job) return { dueMs: [] };
    const dueMs = replaceOutdated(draft, job);
    permitSwitches(draft, job);
    const statsCheckMs = draft.now.steadyMs + STATS_CHECK_MS;
    if (rolloutOf(job) && checkedByTriggerStats(draft, job).length > 0) dueMs.push(statsCheckMs);
    if (job.monitoring) dueMs.push(...advanceMonitoring(draft, job, job.monitoring));
    if (!job.rollout || needsResume(job.rollout)) return { dueMs };
    const slots = progressOf(draft, job);
    if (checkLostNodes(draft, job, job.rollout, slots)) continue;
    if (!job.rollout.awaitsNodes && startNextWave(draft, job, job.rollout, slots)) continue;
    const window = windowStatus(draft, job);
    dueMs.push(window.dueMs);
    const waitsBecause = window.waitsBecause ?? whyAwaitsRun(draft, job, job.rollout, slots);
    if (waitsBecause !== job.rollout.waitsBecause)
      draft.amendJob(job, { rollout: { ...job.rollout, waitsBecause } });
    if (spareCanariesAmong(job, job.rollout, slots) > 0) dueMs.push(statsCheckMs);
    const waits = slots.flatMap((each) => each.offlineAtSteadyMs ?? each.recheckAtSteadyMs ?? []);
    return { dueMs: [...dueMs, ...waits], obstacle: obstacleAmong(slots) };
  }
}

function obstacleAmong(slots: SlotProgress[]): string | undefined {
  if (slots.some(({ state }) => state !== "Unable" && state !== "Offline")) return undefined;
  const first = slots.find(({ state }) => state === "Unable") ?? slots[0];
  return first ? `${nameOf(first)} ${first.reason || "is offline"}` : "none matches it";
}

export function applyRolloutAction(
  draft: Draft,
  { jobId, action, toAll }: CauseOf<"rollout-action-requested">,
): void {
  const job = draft.liveJob(jobId);
  const rollout = job && rolloutOf(job);
  if (!job || !rollout) return;
  if (action === "abort")
    revertToStable(draft, job, rollout, { reason: "the rollout was aborted", isRequested: true });
  else if (action === "pause") pause(draft, job, rollout, "a user requested it");
  else if (toAll || (job.monitoring && action === "promote"))
    draft.amendJob(
      job,
      { rollout: undefined, monitoring: undefined },
      `Version ${job.version} ${job.monitoring ? "is rolled out" : "goes to every node"}`,
    );
  else if (job.rollout) {
    const isPromoted = action === "promote";
    const resumed: Rollout = {
      ...rollout,
      pausedBecause: undefined,
      awaitsNodes: undefined,
      overlooked: nodesToIgnore(draft, job, rollout),
      ...(isPromoted && { isPastCanary: true, wave: [] }),
    };
    const message = `The rollout was ${isPromoted ? "promoted" : "resumed"}`;
    draft.amendJob(job, { rollout: resumed }, message);
  }
}

/** Whether the rollout is paused until a user resumes it. */
function needsResume({ pausedBecause, awaitsNodes }: Rollout): boolean {
  return pausedBecause !== undefined && !awaitsNodes;
}

/** Pauses the rollout while the version may be taking nodes down. Returns whether the job changed. */
function checkLostNodes(draft: Draft, job: Job, rollout: Rollout, slots: SlotProgress[]): boolean {
  const lost = lostNodesOf(draft, job);
  const healthy = inState(slots, "Healthy", "Idle").length;
  const isSuspect = lost.length > healthy + updatePolicyOf(job.spec).Canary + LOST_NODES_MARGIN;
  if (isSuspect === (rollout.awaitsNodes ?? false)) return false;
  if (isSuspect) {
    const because = `${plural(lost.length, "node")} fell silent or kept failing after getting it: ${listSome(lost.sort(), 5)}`;
    pause(draft, job, rollout, because, true);
  } else {
    const resumed = { ...rollout, pausedBecause: undefined, awaitsNodes: undefined };
    draft.amendJob(job, { rollout: resumed }, "The rollout goes on, since its nodes are back");
  }
  return true;
}

/** Starts the next wave or the monitoring, if it is time. Returns whether the job changed. */
function startNextWave(draft: Draft, job: Job, rollout: Rollout, slots: SlotProgress[]): boolean {
  const policy = updatePolicyOf(job.spec);
  const healthy = inState(slots, "Healthy");
  const starting = inState(slots, "Starting");
  const waiting = inState(slots, "Waiting");
  const wave = new Set(rollout.wave);
  if (starting.some(({ slot }) => wave.has(slot))) return false;
  if (waiting.length === 0) {
    // A version that is healthy on no node must not reach all the offline nodes at once.
    if (starting.length > 0 || (healthy.length === 0 && job.spec.Count > 0)) return false;
    startMonitoring(draft, job, rollout);
    return true;
  }

  const isPastCanary = rollout.isPastCanary || healthy.length >= policy.Canary;
  const ready = waiting.filter(({ offlineAtSteadyMs }) => offlineAtSteadyMs === undefined);
  const next = isPastCanary
    ? ready.sort(byLowestRisk).slice(0, waveSizeOf(policy, slots.length))
    : nextCanaries(draft, job, rollout, slots, ready);
  if (next.length === 0) return false;
  const names = listSome(next.map(nameOf), 5);
  draft.amendJob(
    job,
    { rollout: { ...rollout, isPastCanary, wave: next.map(({ slot }) => slot) } },
    `Version ${job.version} goes to ${isPastCanary ? "the next wave" : "the canary"}: ${names}`,
  );
  return true;
}

function pause(
  draft: Draft,
  job: Job,
  rollout: Rollout,
  because: string,
  awaitsNodes?: true,
): void {
  const change = {
    rollout: { ...rollout, pausedBecause: because, awaitsNodes },
    monitoring: undefined,
  };
  draft.amendJob(job, change, `The rollout is paused, because ${because}`);
}

function revertToStable(
  draft: Draft,
  job: Job,
  { stableVersion }: Rollout,
  why: { reason: string; isRequested?: true },
): void {
  const spec = releaseOf(job, stableVersion)?.spec;
  const revert = { from: job.version, to: stableVersion, ...why };
  if (spec) submitJob(draft, { type: "job-submitted", jobId: job.id, spec, previous: job, revert });
}
