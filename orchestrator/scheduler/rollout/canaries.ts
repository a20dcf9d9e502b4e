import { listSome } from "../../../core/base/messages.ts";
import type { Job, Rollout } from "../../../core/model/job.ts";
import { updatePolicyOf } from "../../../core/model/rollout.ts";
import { isCron } from "../../../core/model/trigger.ts";
import type { Draft } from "../plan/draft.ts";
import { inState, nameOf, type SlotProgress } from "./progress.ts";
import { reportsHealth } from "./replacement.ts";
import { awaitsTriggerStats, lastRunAtMs, triggerStatsOn } from "./trigger-stats.ts";

/** Slots that do not run the stable version come first, because a bad version costs nothing there. */
export function byLowestRisk(a: SlotProgress, b: SlotProgress): number {
  return Number(a.runsStable) - Number(b.runsStable);
}

/** Prefers agents that report health, then the nodes with the latest message, since a canary needs a run. */
export function nextCanaries(
  draft: Draft,
  job: Job,
  rollout: Rollout,
  slots: SlotProgress[],
  ready: SlotProgress[],
): SlotProgress[] {
  const isNewAgent = (each: SlotProgress): number =>
    Number(reportsHealth(draft.node(nameOf(each))));
  const lastMessageMs = (each: SlotProgress): number =>
    hasTopic(job) ? (lastRunAtMs(draft, job, nameOf(each)) ?? 0) : 0;
  const ranked = ready.toSorted(
    (a, b) =>
      byLowestRisk(a, b) || isNewAgent(b) - isNewAgent(a) || lastMessageMs(b) - lastMessageMs(a),
  );
  const missing = updatePolicyOf(job.spec).Canary - inState(slots, "Healthy", "Idle").length;
  if (missing > 0) return ranked.slice(0, missing);
  if (awaitsTriggerStats(draft, job)) return [];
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

/** Names the nodes that the rollout waits for, if it lacks only a successful run. */
export function whyAwaitsRun(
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
