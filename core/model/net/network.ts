export const NETWORK_TYPES = ["None", "Default", "HTTP", "Full", "Host", "Bridge"] as const;

/** A port on which a task is reached from the device's network. */
export interface Port {
  Name: string;
  /** The port on the device. By default a free port is chosen. */
  Static?: number;
  /** The port in a container on a bridge. By default it is the same as on the device. */
  Target?: number;
  /** The device's address to listen on. All of them, if absent. */
  HostNetwork?: string;
}

export interface Network {
  Type: (typeof NETWORK_TYPES)[number];
  Domains: string[];
  Ports?: Port[];
}

/** The levels of network access, from the least to the most. */
export const NETWORK_REACHES = ["none", "http", "all"] as const;
export type NetworkReach = (typeof NETWORK_REACHES)[number];

/** The access that a task needs the node's owner to allow. An open port needs more than filtered egress. */
export function reachOf({ Type, Ports = [] }: Network): NetworkReach {
  if (Ports.length > 0 || (Type !== "None" && Type !== "HTTP")) return "all";
  return Type === "HTTP" ? "http" : "none";
}

/** Where a running task can be reached. */
export interface Endpoint {
  name: string;
  /** Each is `address:port`. */
  addresses: string[];
}

export const RECEIPT_HOSTS_MAX = 64;

/** The hosts that a run contacted through the agent, or was denied. */
export interface EgressReceipt {
  hosts: ReceiptLine[];
  /** Connections to hosts that did not fit in the list. */
  unlisted: { connections: number; denials: number };
}

export interface ReceiptLine {
  /** `host:port`. */
  host: string;
  connections: number;
  denials: number;
  sentBytes: number;
  receivedBytes: number;
  /** The change that would have allowed a denied connection. */
  remedy?: string;
}

/** The range for ports that have no `Static` number. */
export const FREE_PORTS = { first: 20_000, count: 12_000 };
