import type { Gpu } from "./gpus.ts";
import type { NetworkReach } from "./net/network.ts";
import {
  addCounts,
  addResources,
  type Counts,
  NO_RESOURCES,
  type Reservation,
  type Resources,
} from "./resources.ts";
import type { Labels } from "./selectors.ts";
import type { Taints } from "./taints.ts";
import type { TriggerStats } from "./trigger.ts";
import type { Settings } from "./upgrade.ts";
import type { WasmSupport } from "./wasm/features.ts";

export interface Devices {
  board: string;
  serial?: string;
  gpus: string[];
  /** Absent if the node has no GPU, or its agent is too old to say. */
  gpuDetails?: Gpu[];
  cameras: string[];
  serialPorts: string[];
}

/** What a node says about itself. */
export interface NodeInfo {
  version: string;
  /** Which bundles it can run, such as `linux-arm64`. */
  platform?: string;
  /** The settings that the orchestrator has applied, without passwords. */
  settings?: Settings;
  /** What the agent had to disable or ignore in order to start. */
  notices?: string[];
  labels: Labels;
  hardware: { cpu: string; cores: number; memoryBytes: number; diskBytes: number; os: string };
  devices: Devices;
  /** The resources that all jobs together may use. */
  capacity: Resources;
  /** The most that one execution may reserve. */
  jobMax?: Partial<Resources>;
  executionsMax: number;
  /** The memory of one Wasm runner, which counts against `capacity` beside its task's. Absent if the agent does not count it. */
  runnerBytes?: number;
  /** Absent if its agent is too old to say, or its runner did not start. */
  wasm?: WasmSupport;
  /** The additions to the protocol that its agent knows. */
  features?: string[];
  /** The node refuses batch and service tasks that ask for less than this. */
  minimum?: Pick<Resources, "CPU" | "Memory">;
  /** The address at which other devices reach the node. */
  address?: string;
  /** Present with `address`. The orchestrator uses it to recognise a node on its own machine. */
  hostname?: string;
  engines: string[];
  sources: string[];
  publishers: string[];
  allowedPaths: string[];
  /** The most network access that a task may ask for. */
  network: NetworkReach;
  /** The limits that the node can't enforce, each with its fix. */
  caveats: string[];
  /** The node has a probe or a policy that may hold a bid, so it is always asked for one. */
  holdsBids: boolean;
  /** Changes when an input that the node refused may have become available, so that it is asked again. */
  inputsTag?: string;
}

export interface Vitals {
  /** The one-minute load average. */
  load: number;
  temperatureC?: number;
  batteryPercent?: number;
  /** The node's wall-clock time. */
  wallMs?: number;
  /** Health problems, each a phrase to follow the node's name. Absent if the node is healthy. */
  concerns?: string[];
  /** Trigger statistics, by job ID. */
  tallies?: Record<string, TriggerStats>;
  /** What the device uses beyond what its tasks have reserved. */
  outside?: Pick<Resources, "CPU" | "Memory">;
  /** The node's traffic since the month began. */
  traffic?: { bytes: number; budgetBytes?: number };
}

/** How a node came to be listed. */
export type Origin =
  | { type: "token"; tokenId: string; wantedName?: string }
  | { type: "copy"; of: string }
  | { type: "forgotten" }
  /** The node has this fleet's certificate but no record, as when it joined after a restored backup. */
  | { type: "returned" };

/** The most labels, and the most taints, that admins may set on a node. */
export const OVERRIDES_MAX = 64;

/** What admins have set on a node. */
export interface NodeOverrides extends Taints {
  /** These labels override the node's own. */
  labels?: Labels;
  /** The node takes no new batch or service work. */
  isCordoned?: boolean;
  /** Set while the node drains. Work that is left at this steady time is stopped. */
  drainBySteadyMs?: number;
}

/** What the orchestrator stores about a node. */
export interface Node {
  /** The node's name. */
  id: string;
  /** The ID of the node's key, which names the node in topics and in its certificate. */
  keyId: string;
  membership: "PENDING" | "APPROVED" | "REJECTED";
  origin?: Origin;
  /** When this device got the name. Earlier executions under the name belong to another device. */
  namedSteadyMs?: number;
  arrangement?: NodeOverrides;
  /** The node's own labels, kept here if `info` includes an admin's labels too. */
  ownLabels?: Labels;
  info: NodeInfo;
  infoRevision: number;
  /** The agent store that the node uses. `reportsAcked` is the last report taken from that store. */
  incarnation?: string;
  previousIncarnation?: string;
  reportsAcked: number;
  /** This record comes from a backup, and the node has not been heard from since. */
  isRestored?: boolean;
}

/** What the orchestrator knows of a node's link. Never stored: a restart learns it anew. */
export interface Presence {
  connected: boolean;
  sinceMs: number;
  sinceSteadyMs: number;
  heardAtMs?: number;
  heardSteadyMs?: number;
  /** How far the node's clock was ahead at its last heartbeat, less the heartbeat's travel time. */
  clockSkewMs?: number;
  vitals?: Vitals;
}

/** What live executions, bids included, hold on a node. */
export interface Usage {
  resources: Resources;
  executions: number;
  runners: number;
  gpuFilters?: Counts;
}

export const NO_USAGE: Usage = { resources: NO_RESOURCES, executions: 0, runners: 0 };

export function addUsage(usage: Usage, reservation: Reservation, sign: 1 | -1): Usage {
  return {
    resources: addResources(usage.resources, reservation, sign),
    executions: usage.executions + sign,
    runners: usage.runners + sign * (reservation.runners ?? 0),
    gpuFilters: addCounts(usage.gpuFilters, reservation.gpuFilters, sign),
  };
}

export const NODE_NAME = /^[A-Za-z0-9][\w.-]{0,62}$/;
export const NODE_NAME_HINT = "Use up to 63 letters, digits, dots, dashes and underscores.";

/** In the name that a device is given, this stands for its serial number. */
export const SERIAL_IN_NAME = "{serial}";

/** Distinguishes devices that have the same name. */
export function nameWithSuffix(name: string, keyId: string, digits = 6): string {
  return `${name.slice(0, 62 - digits)}-${keyId.slice(0, digits)}`;
}

/** A phrase to follow the node's name. */
export function describeOrigin(origin: Origin): string {
  if (origin.type === "copy") return `is a copy of ${origin.of}`;
  if (origin.type === "forgotten") return "was forgotten, and has turned up again";
  if (origin.type === "returned") return "joined after the backup that was restored";
  return `joined with the token ${origin.tokenId}${origin.wantedName ? `, and asked for the name ${origin.wantedName}` : ""}`;
}

export function withLabels(info: NodeInfo, labels: Labels | undefined): NodeInfo {
  return labels ? { ...info, labels: { ...info.labels, ...labels } } : info;
}

export const DRY_RUN_OUTCOMES = ["Runs", "NeedsApproval", "Standby", "NotNow", "Never"] as const;
