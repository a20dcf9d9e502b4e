import type { Cause } from "../../core/model/evaluation.ts";
import type { Job, Rollout } from "../../core/model/job.ts";
import { releaseOf, updatePolicyOf, waveSizeOf } from "../../core/model/rollout.ts";
import { listSome, plural } from "../../core/model/wording.ts";
import type { Draft } from "./draft.ts";
import { submitJob } from "./job-changes.ts";
import { dropUnwanted, replaceOutdated } from "./replacement.ts";
import {
  casualtiesOf,
  overlookedAfter,
  progressOf,
  type ShareProgress,
} from "./rollout-progress.ts";

/** How many more nodes than are healthy or canaries may be lost to a version, before it is suspected. */
const CASUALTIES_SPARE = 1;

/** Reverts, or pauses, a rollout whose version has failed somewhere. */
export function judgeRollout(draft: Draft, job: Job): void {
  const { rollout } = job;
  const failed = rollout && progressOf(draft, job).find(({ state }) => state === "Failed");
  if (!rollout || !failed) return;
  const reason = `it failed on ${failed.nodeId}. ${failed.reason}`;
  // Going back from a revert would only bring back what was wrong in the first place.
  if (updatePolicyOf(job.spec).AutoRevert && !job.revert)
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
    if (!job.rollout || isHeld(job.rollout)) return { dueMs };
    const shares = progressOf(draft, job);
    if (weighCasualties(draft, job, job.rollout, shares)) continue;
    if (!job.rollout.awaitsNodes && takeStep(draft, job, job.rollout, shares)) continue;
    const waits = shares.flatMap((each) => each.awayAtSteadyMs ?? each.recheckAtSteadyMs ?? []);
    return { dueMs: [...dueMs, ...waits], obstacle: obstacleAmong(shares) };
  }
}

function obstacleAmong(shares: ShareProgress[]): string | undefined {
  if (shares.some(({ state }) => state !== "Unable" && state !== "Offline")) return undefined;
  const first = shares.find(({ state }) => state === "Unable") ?? shares[0];
  return first ? `${nameOf(first)} ${first.reason || "is offline"}` : "none matches it";
}

function nameOf({ nodeId, share }: ShareProgress): string {
  return nodeId ?? `replica ${share}`;
}

export function steerRollout(
  draft: Draft,
  { jobId, action, toAll }: Extract<Cause, { type: "rollout-steered" }>,
): void {
  const job = draft.liveJob(jobId);
  const rollout = job?.rollout;
  if (!job || !rollout) return;
  if (action === "abort")
    revertToStable(draft, job, rollout, { reason: "the rollout was aborted", isRequested: true });
  else if (action === "pause") pause(draft, job, rollout, "that was asked for");
  else if (toAll)
    draft.amendJob(job, { rollout: undefined }, `Version ${job.version} goes to every node`);
  else {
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
function weighCasualties(
  draft: Draft,
  job: Job,
  rollout: Rollout,
  shares: ShareProgress[],
): boolean {
  const casualties = casualtiesOf(draft, job);
  const healthy = shares.filter(({ state }) => state === "Healthy").length;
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
function takeStep(draft: Draft, job: Job, rollout: Rollout, shares: ShareProgress[]): boolean {
  const policy = updatePolicyOf(job.spec);
  const inState = (wanted: ShareProgress["state"]): ShareProgress[] =>
    shares.filter(({ state }) => state === wanted);
  const [healthy, starting, waiting] = [
    inState("Healthy"),
    inState("Starting"),
    inState("Waiting"),
  ];
  const wave = new Set(rollout.wave);
  if (starting.some(({ share }) => wave.has(share))) return false;
  if (waiting.length === 0) {
    // A version that no node has proved must not reach the offline ones all at once.
    if (starting.length > 0 || (healthy.length === 0 && job.spec.Count > 0)) return false;
    dropUnwanted(
      draft,
      draft.amendJob(job, { rollout: undefined }, `Version ${job.version} is rolled out`),
    );
    return true;
  }

  const isPastCanary = rollout.isPastCanary || healthy.length >= policy.Canary;
  const size = isPastCanary ? waveSizeOf(policy, shares.length) : policy.Canary - healthy.length;
  // Where the stable version does not run, there is the least to lose.
  const next = waiting
    .filter(({ awayAtSteadyMs }) => awayAtSteadyMs === undefined)
    .sort((a, b) => Number(a.runsStable) - Number(b.runsStable))
    .slice(0, size);
  if (next.length === 0) return false;
  const names = listSome(next.map(nameOf), 5);
  draft.amendJob(
    job,
    { rollout: { ...rollout, isPastCanary, wave: next.map(({ share }) => share) } },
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
    { rollout: { ...rollout, pausedBecause: because, awaitsNodes } },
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
