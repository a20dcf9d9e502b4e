import type { NetworkReach } from "./net/network.ts";
import { addResources, NO_RESOURCES, type Reservation, type Resources } from "./resources.ts";
import type { Labels } from "./selectors.ts";
import type { TriggerStats } from "./trigger.ts";
import type { Settings } from "./upgrade.ts";
import type { WasmSupport } from "./wasm/features.ts";

export interface Devices {
  board: string;
  serial?: string;
  gpus: string[];
  cameras: string[];
  serialPorts: string[];
}

/** What a node says about itself. */
export interface NodeInfo {
  version: string;
  /** Which bundles it can run, such as `linux-arm64`. */
  platform?: string;
  /** Those that the orchestrator has set, without passwords. */
  settings?: Settings;
  /** What its agent has had to do without in order to start. */
  notices?: string[];
  labels: Labels;
  hardware: { cpu: string; cores: number; memoryBytes: number; diskBytes: number; os: string };
  devices: Devices;
  /** What jobs may use in all. */
  capacity: Resources;
  executionsMax: number;
  /** The memory of one Wasm runner, which counts against `capacity` beside its task's. Absent if the agent does not count it. */
  runnerBytes?: number;
  /** Absent if its agent is too old to say, or its runner did not start. */
  wasm?: WasmSupport;
  /** The additions to the protocol that its agent knows. */
  features?: string[];
  /** It takes no batch or service task that asks for less. */
  minimum?: Pick<Resources, "CPU" | "Memory">;
  /** Where other devices reach it. */
  address?: string;
  /** Present with `address`. The orchestrator tells by it whether the node is on its own machine. */
  hostname?: string;
  engines: string[];
  sources: string[];
  publishers: string[];
  allowedPaths: string[];
  /** The most that a task may ask for. */
  network: NetworkReach;
  /** What it can't enforce, each with its fix. */
  caveats: string[];
  /** It has a probe or a policy that may hold a bid, so it is always asked before it is assigned. */
  holdsBids: boolean;
  /** Changes when an input that it has refused may have come within reach, so that it is asked again. */
  inputsTag?: string;
}

export interface Vitals {
  /** The one-minute load average. */
  load: number;
  temperatureC?: number;
  batteryPercent?: number;
  /** What its clock says. */
  wallMs?: number;
  /** Each reads on from the node's name. Absent when it is healthy. */
  concerns?: string[];
  /** By job. */
  tallies?: Record<string, TriggerStats>;
  /** What the device uses beyond what its tasks have reserved. */
  outside?: Pick<Resources, "CPU" | "Memory">;
  /** Since the month began. */
  traffic?: { bytes: number; budgetBytes?: number };
}

/** How a node came to be listed. */
export type Origin =
  | { type: "token"; tokenId: string; wantedName?: string }
  | { type: "copy"; of: string }
  | { type: "forgotten" }
  /** It has a certificate of this fleet and no record, as when it joined after a backup was made. */
  | { type: "returned" };

/** Of the labels that admins set on a node, and of its taints. */
export const ARRANGED_MAX = 64;

/** What admins have set on a node. */
export interface NodeOverrides {
  /** They override its own. */
  labels?: Labels;
  taints?: Labels;
  /** It takes no new batch or service work. */
  isCordoned?: boolean;
  /** Its work is moving off, and what is left at this steady time is stopped. */
  drainBySteadyMs?: number;
}

/** What the orchestrator stores about a node. */
export interface Node {
  /** The node's name. */
  id: string;
  /** Derived from its key; names it in topics and in its certificate. */
  keyId: string;
  membership: "PENDING" | "APPROVED" | "REJECTED";
  origin?: Origin;
  /** Since when this device has had the name. Earlier executions under it were another's. */
  namedSteadyMs?: number;
  arrangement?: NodeOverrides;
  /** The labels that it gave itself, if `info` has an admin's as well. */
  ownLabels?: Labels;
  info: NodeInfo;
  infoRevision: number;
  /** The agent store that it speaks from, and the last report taken from that store. */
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
  /** How far its clock was ahead at its last heartbeat, less the time that this took to arrive. */
  clockSkewMs?: number;
  vitals?: Vitals;
}

/** What live executions, bids included, hold on a node. */
export interface Usage {
  resources: Resources;
  executions: number;
  runners: number;
}

export const NO_USAGE: Usage = { resources: NO_RESOURCES, executions: 0, runners: 0 };

export function addUsage(usage: Usage, reservation: Reservation, sign: 1 | -1): Usage {
  return {
    resources: addResources(usage.resources, reservation, sign),
    executions: usage.executions + sign,
    runners: usage.runners + sign * (reservation.runners ?? 0),
  };
}

export const NODE_NAME = /^[A-Za-z0-9][\w.-]{0,62}$/;
export const NODE_NAME_HINT = "Use up to 63 letters, digits, dots, dashes and underscores.";

/** In the name that a device is given, this stands for its serial number. */
export const SERIAL_IN_NAME = "{serial}";

/** Tells apart devices that go by the same name. */
export function nameWithSuffix(name: string, keyId: string, digits = 6): string {
  return `${name.slice(0, 62 - digits)}-${keyId.slice(0, digits)}`;
}

/** Reads on from the node's name. */
export function describeOrigin(origin: Origin): string {
  if (origin.type === "copy") return `is a copy of ${origin.of}`;
  if (origin.type === "forgotten") return "was forgotten, and has turned up again";
  if (origin.type === "returned") return "joined after the backup that was restored";
  return `joined with the token ${origin.tokenId}${origin.wantedName ? `, and asked for the name ${origin.wantedName}` : ""}`;
}

export function withLabels(info: NodeInfo, labels: Labels | undefined): NodeInfo {
  return labels ? { ...info, labels: { ...info.labels, ...labels } } : info;
}

export const PROSPECTS = ["Runs", "NeedsApproval", "Standby", "NotNow", "Never"] as const;
