import { formatDuration } from "../../core/base/duration.ts";
import { waveSizeOf } from "../../core/model/rollout.ts";
import { NODE_IS_UP_TO_DATE } from "../../core/model/status-messages.ts";
import type { OrderProgress } from "../../core/model/upgrade.ts";
import { isOpen, type Target, type Upgrade, type UpgradeWithTargets } from "./upgrade.ts";

/** The wait covers a trial, the launcher's grace period, and the old version's reconnection backoff. */
const UNTIL_MISSING = { trials: 2, moreMs: 120_000 };

/** What an upgrade needs to know about a node. */
export interface NodeStatus {
  version: string;
  /** Absent for an agent that does not support upgrades. */
  platform?: string;
  /** How long the node has been disconnected. Absent while it is connected. */
  offlineMs?: number;
  /** Whether an earlier upgrade has not finished with the node. */
  isBusy: boolean;
  progress?: OrderProgress;
}

/** Returns undefined for a node that has left the fleet. */
export type StatusLookup = (keyId: string) => NodeStatus | undefined;

/** The next state of an upgrade, and the targets that change. It reads no clock and no store. */
export function advance(
  { upgrade, targets }: UpgradeWithTargets,
  statusOf: StatusLookup,
): { upgrade: Upgrade; changed: Target[] } {
  const next = new Map(targets);
  for (const target of targets.values()) {
    if (!isOpen(target)) continue;
    const after = applyProgress(upgrade, target, statusOf(target.keyId));
    next.set(target.keyId, after);
    const isFailure = after.state === "Failed" || after.state === "Missing";
    if (isFailure && after.state !== target.state && upgrade.state === "Running")
      upgrade = { ...upgrade, state: "Paused", pausedBecause: `${after.name} ${after.reason}` };
  }

  // Nodes start only after all progress is applied, so that none starts in the same step as a failure.
  if (upgrade.state === "Running") {
    for (const target of next.values())
      if (target.state === "Fetching" && statusOf(target.keyId)?.progress?.stage === "ready")
        next.set(target.keyId, { ...target, state: "Trying" });
    for (const target of nextWave(upgrade, [...next.values()], statusOf))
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

function applyProgress(upgrade: Upgrade, target: Target, node: NodeStatus | undefined): Target {
  const become = (state: Target["state"], reason?: string): Target =>
    state === target.state ? target : { ...target, state, reason };
  if (!node) return become("Skipped", "has left the fleet");
  const { progress, offlineMs } = node;
  if (progress?.stage === "done") return become("Done");
  if (progress?.stage === "failed") return become("Failed", progress.reason ?? "has failed");
  if (progress?.stage === "refused") return become("Skipped", progress.reason);

  const isAborted = upgrade.state === "Aborted";
  if (target.state === "Waiting" || target.state === "Fetching") {
    const why = isAborted ? "had not begun when it was aborted" : whySkipped(upgrade, node);
    if (why) return become("Skipped", why);
    // The node has changed nothing yet, so it need not block the others while it is offline.
    return offlineMs === undefined ? target : become("Waiting");
  }
  const trialMs = upgrade.healthyAfterMs + upgrade.deadlineMs;
  const timeoutMs = UNTIL_MISSING.trials * trialMs + UNTIL_MISSING.moreMs;
  if (offlineMs === undefined) return become("Trying");
  if (offlineMs < timeoutMs && target.state === "Trying") return target;
  const reason = `has not come back within ${formatDuration(timeoutMs)} of its trial`;
  return become(isAborted ? "Failed" : "Missing", reason);
}

function whySkipped({ change }: Upgrade, node: NodeStatus): string | undefined {
  if (node.platform === undefined) return "has an agent that takes no upgrades";
  if ("settings" in change || node.isBusy) return undefined;
  if (node.version === change.version) return NODE_IS_UP_TO_DATE;
  return Object.hasOwn(change.bundles, node.platform)
    ? undefined
    : `is ${node.platform}, for which there is no bundle of ${change.version}`;
}

/** A build that works on one platform says little of another, so each has its own canary. */
function nextWave(upgrade: Upgrade, targets: Target[], statusOf: StatusLookup): Target[] {
  if (targets.some(({ state }) => state === "Fetching" || state === "Trying")) return [];
  const counts = new Map<string | undefined, number>();
  const count = ({ keyId }: Target): number => {
    const platform = statusOf(keyId)?.platform;
    counts.set(platform, (counts.get(platform) ?? 0) + 1);
    return counts.get(platform) ?? 0;
  };
  for (const target of targets) if (target.state === "Done") count(target);
  const ready = targets.filter(({ state, keyId }) => {
    const node = state === "Waiting" ? statusOf(keyId) : undefined;
    return node && node.offlineMs === undefined && !node.isBusy;
  });
  const canaries = ready.filter((target) => count(target) <= upgrade.canary);
  if (canaries.length > 0) return canaries;
  return ready.slice(0, waveSizeOf({ MaxParallel: upgrade.maxParallel }, targets.length));
}
