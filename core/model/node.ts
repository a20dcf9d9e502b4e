import type { NetworkReach } from "./network.ts";
import { addResources, NO_RESOURCES, type Resources } from "./resources.ts";
import type { Labels } from "./selectors.ts";

export interface Devices {
  board: string;
  gpus: string[];
  cameras: string[];
  serialPorts: string[];
}

/** What a node says about itself. */
export interface NodeInfo {
  version: string;
  labels: Labels;
  hardware: { cpu: string; cores: number; memoryBytes: number; diskBytes: number; os: string };
  devices: Devices;
  /** What jobs may use in all. */
  capacity: Resources;
  executionsMax: number;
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
  /** Each reads on from the node's name. Absent when it is healthy. */
  concerns?: string[];
}

/** What the orchestrator stores about a node. */
export interface Node {
  /** The node's name. */
  id: string;
  /** Derived from its key; names it in topics and in its certificate. */
  keyId: string;
  membership: "PENDING" | "APPROVED" | "REJECTED";
  info: NodeInfo;
  infoRevision: number;
  /** The agent store that it speaks from, and the last report taken from that store. */
  incarnation?: string;
  previousIncarnation?: string;
  reportsAcked: number;
}

/** What the orchestrator knows of a node's link. Never stored: a restart learns it anew. */
export interface Presence {
  connected: boolean;
  sinceMs: number;
  sinceSteadyMs: number;
  heardAtMs?: number;
  heardSteadyMs?: number;
  vitals?: Vitals;
}

/** What live executions, bids included, hold on a node. */
export interface Usage {
  resources: Resources;
  executions: number;
}

export const NO_USAGE: Usage = { resources: NO_RESOURCES, executions: 0 };

export function addUsage(usage: Usage, resources: Resources, sign: 1 | -1): Usage {
  return {
    resources: addResources(usage.resources, resources, sign),
    executions: usage.executions + sign,
  };
}

export const NODE_NAME = /^[A-Za-z0-9][\w.-]{0,62}$/;
export const NODE_NAME_HINT = "Use up to 63 letters, digits, dots, dashes and underscores.";
