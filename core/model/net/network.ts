export const NETWORK_TYPES = ["None", "Default", "HTTP", "Full", "Host", "Bridge"] as const;

/** A port on which a task is reached from the device's network. */
export interface Port {
  Name: string;
  /** On the device. A free one, if absent. */
  Static?: number;
  /** In a container on a bridge. The same as on the device, if absent. */
  Target?: number;
  /** The device's address to listen on. All of them, if absent. */
  HostNetwork?: string;
}

export interface Network {
  Type: (typeof NETWORK_TYPES)[number];
  Domains: string[];
  Ports?: Port[];
}

/** From the least to the most. */
export const NETWORK_REACHES = ["none", "http", "all"] as const;
export type NetworkReach = (typeof NETWORK_REACHES)[number];

/** What a task asks of the node's owner. Opening a port is more than a filtered way out. */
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

/** Whom a run contacted or was denied, through the agent. */
export interface EgressReceipt {
  hosts: ReceiptLine[];
  /** Connections to further hosts, which the list had no room for. */
  unlisted: { connections: number; denials: number };
}

export interface ReceiptLine {
  /** `host:port`. */
  host: string;
  connections: number;
  denials: number;
  sentBytes: number;
  receivedBytes: number;
  /** What would have let it through. */
  remedy?: string;
}

/** Where a port that names no number is taken from. */
export const FREE_PORTS = { first: 20_000, count: 12_000 };
