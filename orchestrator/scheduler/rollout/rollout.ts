import { listSome, plural } from "../../../core/base/messages.ts";
import type { Job, Rollout } from "../../../core/model/job.ts";
import { releaseOf, updatePolicyOf, waveSizeOf } from "../../../core/model/rollout.ts";
import { submitJob } from "../job/lifecycle.ts";
import type { Draft } from "../plan/draft.ts";
import type { Cause } from "../plan/evaluation.ts";
import { byLeastToLose, nextCanaries, spareCanariesAmong, whyUnproved } from "./canaries.ts";
import { advanceMonitoring, rolloutOf, startMonitoring } from "./monitoring.ts";
import {
  casualtiesOf,
  inState,
  nameOf,
  overlookedAfter,
  progressOf,
  type SlotProgress,
} from "./progress.ts";
import { replaceOutdated } from "./replacement.ts";
import { checkedByTriggerStats, readTriggerStats, TALLY_CHECK_MS } from "./trigger-stats.ts";

/** How many more nodes than are healthy or canaries may be lost to a version, before it is suspected. */
const CASUALTIES_SPARE = 1;

/** Reverts, or pauses, a version that has failed somewhere during its rollout or its monitoring. */
export function checkRolloutHealth(draft: Draft, job: Job): void {
  const rollout = rolloutOf(job);
  if (!rollout) return;
  readTriggerStats(draft, job);
  const failed = progressOf(draft, job).find(({ state }) => state === "Failed");
  if (!failed) return;
  const reason = `it failed on ${failed.nodeId}. ${failed.reason}`;
  // Going back from a revert would only bring back what was wrong in the first place.
  if (updatePolicyOf(job.spec).AutoRevert && !job.revert && !rollout.isRevert)
    revertToStable(draft, job, rollout, { reason });
  else if (!isHeld(rollout)) pause(draft, job, rollout, reason);
}

export interface RolloutOutlook {
  /** When to look again. */
  dueMs: number[];
  /** Why no node has taken the version, if none is about to. */
  obstacle?: string;
}

/** Gives the next shares their turn once those before them are healthy. */
export function advanceRollout(draft: Draft, jobId: string): RolloutOutlook {
  for (;;) {
    const job = draft.liveJob(jobId);
    if (!job) return { dueMs: [] };
    const dueMs = replaceOutdated(draft, job);
    const tallyCheckMs = draft.now.steadyMs + TALLY_CHECK_MS;
    if (rolloutOf(job) && checkedByTriggerStats(draft, job).length > 0) dueMs.push(tallyCheckMs);
    if (job.monitoring) dueMs.push(...advanceMonitoring(draft, job, job.monitoring));
    if (!job.rollout || isHeld(job.rollout)) return { dueMs };
    const slots = progressOf(draft, job);
    if (weighCasualties(draft, job, job.rollout, slots)) continue;
    if (!job.rollout.awaitsNodes && takeStep(draft, job, job.rollout, slots)) continue;
    const waitsBecause = whyUnproved(draft, job, job.rollout, slots);
    if (waitsBecause !== job.rollout.waitsBecause)
      draft.amendJob(job, { rollout: { ...job.rollout, waitsBecause } });
    if (spareCanariesAmong(job, job.rollout, slots) > 0) dueMs.push(tallyCheckMs);
    const waits = slots.flatMap((each) => each.awayAtSteadyMs ?? each.recheckAtSteadyMs ?? []);
    return { dueMs: [...dueMs, ...waits], obstacle: obstacleAmong(slots) };
  }
}

function obstacleAmong(slots: SlotProgress[]): string | undefined {
  if (slots.some(({ state }) => state !== "Unable" && state !== "Offline")) return undefined;
  const first = slots.find(({ state }) => state === "Unable") ?? slots[0];
  return first ? `${nameOf(first)} ${first.reason || "is offline"}` : "none matches it";
}

export function steerRollout(
  draft: Draft,
  { jobId, action, toAll }: Extract<Cause, { type: "rollout-steered" }>,
): void {
  const job = draft.liveJob(jobId);
  const rollout = job && rolloutOf(job);
  if (!job || !rollout) return;
  if (action === "abort")
    revertToStable(draft, job, rollout, { reason: "the rollout was aborted", isRequested: true });
  else if (action === "pause") pause(draft, job, rollout, "that was asked for");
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
      overlooked: overlookedAfter(draft, job, rollout),
      ...(isPromoted && { isPastCanary: true, wave: [] }),
    };
    draft.amendJob(
      job,
      { rollout: resumed },
      `The rollout was ${isPromoted ? "promoted" : "resumed"}`,
    );
  }
}

/** Whether only a person can let it go on. */
function isHeld({ pausedBecause, awaitsNodes }: Rollout): boolean {
  return pausedBecause !== undefined && !awaitsNodes;
}

/** Pauses for as long as the version may be what takes nodes down. Answers whether it has changed anything. */
function weighCasualties(draft: Draft, job: Job, rollout: Rollout, slots: SlotProgress[]): boolean {
  const casualties = casualtiesOf(draft, job);
  const healthy = inState(slots, "Healthy", "Idle").length;
  const isSuspect =
    casualties.length > healthy + updatePolicyOf(job.spec).Canary + CASUALTIES_SPARE;
  if (isSuspect === (rollout.awaitsNodes ?? false)) return false;
  if (isSuspect) {
    const because = `${plural(casualties.length, "node")} fell silent or kept failing after getting it: ${listSome(casualties.sort(), 5)}`;
    pause(draft, job, rollout, because, true);
  } else {
    const resumed = { ...rollout, pausedBecause: undefined, awaitsNodes: undefined };
    draft.amendJob(job, { rollout: resumed }, "The rollout goes on, since its nodes are back");
  }
  return true;
}

/** Answers whether it has changed anything. */
function takeStep(draft: Draft, job: Job, rollout: Rollout, slots: SlotProgress[]): boolean {
  const policy = updatePolicyOf(job.spec);
  const [healthy, starting, waiting] = [
    inState(slots, "Healthy"),
    inState(slots, "Starting"),
    inState(slots, "Waiting"),
  ];
  const wave = new Set(rollout.wave);
  if (starting.some(({ slot }) => wave.has(slot))) return false;
  if (waiting.length === 0) {
    // A version that no node has proved must not reach the offline ones all at once.
    if (starting.length > 0 || (healthy.length === 0 && job.spec.Count > 0)) return false;
    startMonitoring(draft, job, rollout);
    return true;
  }

  const isPastCanary = rollout.isPastCanary || healthy.length >= policy.Canary;
  const ready = waiting.filter(({ awayAtSteadyMs }) => awayAtSteadyMs === undefined);
  const next = isPastCanary
    ? ready.sort(byLeastToLose).slice(0, waveSizeOf(policy, slots.length))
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
  draft.amendJob(
    job,
    { rollout: { ...rollout, pausedBecause: because, awaitsNodes }, monitoring: undefined },
    `The rollout is paused, because ${because}`,
  );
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
