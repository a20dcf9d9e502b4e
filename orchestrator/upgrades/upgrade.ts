import type {
  Order,
  Probation,
  Settings,
  SignedBundle,
  TARGET_STATES,
  UPGRADE_STATES,
} from "../../core/model/upgrade.ts";

/** The keys of `bundles` are platforms. */
export type AgentChange =
  { version: string; bundles: Record<string, SignedBundle> } | { settings: Settings };

export interface Pace extends Probation {
  /** How many nodes of each platform must pass before the first wave. */
  canary: number;
  /** A number, or a percentage such as `10%`. */
  maxParallel: string;
}

/** A change that is being rolled out to the agents that were selected when it began. */
export interface Upgrade extends Pace {
  number: number;
  /** The ID that nodes see. `number` is not enough, because a restore reuses numbers. */
  orderId: string;
  change: AgentChange;
  state: (typeof UPGRADE_STATES)[number];
  pausedBecause?: string;
  createdBy: string;
  createdAtMs: number;
}

/** One node's part in an upgrade. */
export interface Target {
  keyId: string;
  name: string;
  state: (typeof TARGET_STATES)[number];
  /** The rest of a sentence that starts with the node's name. */
  reason?: string;
}

export interface UpgradeWithTargets {
  upgrade: Upgrade;
  /** The targets, by key ID. */
  targets: Map<string, Target>;
}

export function isOpen({ state }: Target): boolean {
  return state !== "Done" && state !== "Failed" && state !== "Skipped";
}

export function hasOrder(target: Target): boolean {
  return isOpen(target) && target.state !== "Waiting";
}

export function orderFor(upgrade: Upgrade, target: Target, platform = ""): Order | undefined {
  const { orderId: id, change, healthyAfterMs, deadlineMs } = upgrade;
  const terms = { id, healthyAfterMs, deadlineMs, mayStart: target.state !== "Fetching" };
  if ("settings" in change) return { ...terms, change };
  const bundle = change.bundles[platform];
  return bundle && { ...terms, change: { bundle } };
}

/** Whether `newer` makes `older` unnecessary. */
export function supersedes(newer: AgentChange, older: AgentChange): boolean {
  if ("version" in newer || "version" in older) return "version" in newer && "version" in older;
  return Object.keys(older.settings).every((name) => Object.hasOwn(newer.settings, name));
}
