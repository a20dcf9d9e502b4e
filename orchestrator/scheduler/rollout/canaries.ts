import { listSome } from "../../../core/base/messages.ts";
import type { Job, Rollout } from "../../../core/model/job.ts";
import { updatePolicyOf } from "../../../core/model/rollout.ts";
import { isCron } from "../../../core/model/trigger.ts";
import type { Draft } from "../plan/draft.ts";
import { inState, judgesInFull, nameOf, type SlotProgress } from "./progress.ts";
import { awaitsTally, lastRunAtMs, triggerStatsOn } from "./trigger-stats.ts";

/** Where the stable version does not run, there is the least to lose. */
export function byLeastToLose(a: SlotProgress, b: SlotProgress): number {
  return Number(a.runsStable) - Number(b.runsStable);
}

/**
 * Chooses which of the `ready` shares try the version next. Agents that judge health in full go
 * first, and then the nodes that have had a message most recently, since a canary needs a run.
 */
export function nextCanaries(
  draft: Draft,
  job: Job,
  rollout: Rollout,
  slots: SlotProgress[],
  ready: SlotProgress[],
): SlotProgress[] {
  const isNewAgent = (each: SlotProgress): number => Number(judgesInFull(draft.node(nameOf(each))));
  const lastMessageMs = (each: SlotProgress): number =>
    hasTopic(job) ? (lastRunAtMs(draft, job, nameOf(each)) ?? 0) : 0;
  const ranked = ready.toSorted(
    (a, b) =>
      byLeastToLose(a, b) || isNewAgent(b) - isNewAgent(a) || lastMessageMs(b) - lastMessageMs(a),
  );
  const missing = updatePolicyOf(job.spec).Canary - inState(slots, "Healthy", "Idle").length;
  if (missing > 0) return ranked.slice(0, missing);
  if (awaitsTally(draft, job)) return [];
  const quietSinceMs = inState(slots, "Idle").reduce(
    (latest, { idleSinceMs = 0 }) => Math.max(latest, idleSinceMs),
    0,
  );
  return ranked
    .filter((each) => lastMessageMs(each) > quietSinceMs)
    .slice(0, spareCanariesAmong(job, rollout, slots));
}

/**
 * How many busy nodes may still join canaries whose topic is quiet. A version with a wrong topic is
 * quiet everywhere, so none joins once there are twice as many idle canaries as `Canary`.
 */
export function spareCanariesAmong(
  job: Job,
  { isPastCanary }: Rollout,
  slots: SlotProgress[],
): number {
  const { Canary } = updatePolicyOf(job.spec);
  const [healthy, idle] = [inState(slots, "Healthy").length, inState(slots, "Idle").length];
  if (isPastCanary || !hasTopic(job) || idle === 0) return 0;
  return Math.max(0, Math.min(Canary - healthy, 2 * Canary - idle));
}

/** Names the nodes that the rollout waits for, if all that it lacks is a successful run. */
export function whyUnproved(
  draft: Draft,
  job: Job,
  { isPastCanary }: Rollout,
  slots: SlotProgress[],
): string | undefined {
  const idle = inState(slots, "Idle");
  const [first] = idle;
  const hasOtherWork =
    inState(slots, "Starting").length > 0 || (isPastCanary && inState(slots, "Waiting").length > 0);
  if (!first || hasOtherWork) return undefined;
  const { waitsBecause, nextRunAtMs } = triggerStatsOn(draft, job, nameOf(first)) ?? {};
  const next = nextRunAtMs ? `. The next run is at ${new Date(nextRunAtMs).toISOString()}` : "";
  const detail = waitsBecause ? `. The trigger waits, since ${waitsBecause}` : next;
  return `no run has succeeded yet on ${listSome(idle.map(nameOf), 5)}${detail}`;
}

function hasTopic({ spec: { Trigger } }: Job): boolean {
  return Trigger !== undefined && !isCron(Trigger);
}
