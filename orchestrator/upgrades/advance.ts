import { formatDuration } from "../../core/base/duration.ts";
import { waveSizeOf } from "../../core/model/rollout.ts";
import type { OrderProgress } from "../../core/model/upgrade.ts";
import { ALREADY_RUNS_IT } from "../../core/model/upgrade.ts";
import { type Campaign, isOpen, type Target, type Upgrade } from "./upgrade.ts";

/** Room for a trial, the launcher's grace, and the old version's way back through a backoff. */
const UNTIL_MISSING = { trials: 2, moreMs: 120_000 };

/** What is known of a member of the fleet. */
export interface Sighting {
  version: string;
  /** Absent for an agent that knows nothing of upgrades. */
  platform?: string;
  /** Absent while it is connected. */
  awayMs?: number;
  /** An earlier upgrade is not done with it. */
  isTaken: boolean;
  progress?: OrderProgress;
}

/** Gives nothing for a node that has left the fleet. */
export type Sight = (keyId: string) => Sighting | undefined;

/** The next state of an upgrade, and the targets that change. It reads no clock and no store. */
export function advance(
  { upgrade, targets }: Campaign,
  sight: Sight,
): { upgrade: Upgrade; changed: Target[] } {
  const next = new Map(targets);
  for (const target of targets.values()) {
    if (!isOpen(target)) continue;
    const after = takeNews(upgrade, target, sight(target.keyId));
    next.set(target.keyId, after);
    const isSetback = after.state === "Failed" || after.state === "Missing";
    if (isSetback && after.state !== target.state && upgrade.state === "Running")
      upgrade = { ...upgrade, state: "Paused", pausedBecause: `${after.name} ${after.reason}` };
  }

  // Only now, so that no node starts beside the news of another's failure.
  if (upgrade.state === "Running") {
    for (const target of next.values())
      if (target.state === "Fetching" && sight(target.keyId)?.progress?.stage === "ready")
        next.set(target.keyId, { ...target, state: "Trying" });
    for (const target of nextWave(upgrade, [...next.values()], sight))
      next.set(target.keyId, { ...target, state: "Fetching" });
  }

  const all = [...next.values()];
  if (!all.some(isOpen) && upgrade.state !== "Aborted") {
    const states = new Set(all.map((target) => target.state));
    const state = states.has("Failed") ? "Failed" : states.has("Done") ? "Completed" : "Skipped";
    upgrade = { ...upgrade, state, pausedBecause: undefined };
  }
  return { upgrade, changed: all.filter((target) => target !== targets.get(target.keyId)) };
}

function takeNews(upgrade: Upgrade, target: Target, node: Sighting | undefined): Target {
  const become = (state: Target["state"], reason?: string): Target =>
    state === target.state ? target : { ...target, state, reason };
  if (!node) return become("Skipped", "has left the fleet");
  const { progress, awayMs } = node;
  if (progress?.stage === "done") return become("Done");
  if (progress?.stage === "failed") return become("Failed", progress.reason ?? "has failed");
  if (progress?.stage === "refused") return become("Skipped", progress.reason);

  const isAborted = upgrade.state === "Aborted";
  if (target.state === "Waiting" || target.state === "Fetching") {
    const why = isAborted ? "had not begun when it was aborted" : whyPassedOver(upgrade, node);
    if (why) return become("Skipped", why);
    // It has changed nothing yet, so it need not hold the others up.
    return awayMs === undefined ? target : become("Waiting");
  }
  const trialMs = upgrade.healthyAfterMs + upgrade.deadlineMs;
  const patienceMs = UNTIL_MISSING.trials * trialMs + UNTIL_MISSING.moreMs;
  if (awayMs === undefined) return become("Trying");
  if (awayMs < patienceMs && target.state === "Trying") return target;
  const reason = `has not come back within ${formatDuration(patienceMs)} of its trial`;
  return become(isAborted ? "Failed" : "Missing", reason);
}

function whyPassedOver({ change }: Upgrade, node: Sighting): string | undefined {
  if (node.platform === undefined) return "has an agent that takes no upgrades";
  if ("settings" in change || node.isTaken) return undefined;
  if (node.version === change.version) return ALREADY_RUNS_IT;
  return Object.hasOwn(change.bundles, node.platform)
    ? undefined
    : `is ${node.platform}, for which there is no bundle of ${change.version}`;
}

/** A build that works on one platform says little of another, so each has its own canary. */
function nextWave(upgrade: Upgrade, targets: Target[], sight: Sight): Target[] {
  if (targets.some(({ state }) => state === "Fetching" || state === "Trying")) return [];
  const counts = new Map<string | undefined, number>();
  const count = ({ keyId }: Target): number => {
    const platform = sight(keyId)?.platform;
    counts.set(platform, (counts.get(platform) ?? 0) + 1);
    return counts.get(platform) ?? 0;
  };
  for (const target of targets) if (target.state === "Done") count(target);
  const ready = targets.filter(({ state, keyId }) => {
    const node = state === "Waiting" ? sight(keyId) : undefined;
    return node && node.awayMs === undefined && !node.isTaken;
  });
  const canaries = ready.filter((target) => count(target) <= upgrade.canary);
  if (canaries.length > 0) return canaries;
  return ready.slice(0, waveSizeOf({ MaxParallel: upgrade.maxParallel }, targets.length));
}
