import type { Node, NodeInfo } from "../model/node.ts";
import type { Protocols } from "../model/upgrade.ts";
import type { Proof } from "./keys.ts";

/** The name in the orchestrator's certificate. Agents trust only its CA, so any address serves. */
export const SERVER_NAME = "orchestrator.dunlin.internal";

/** A broker that runs elsewhere has only this name, so it can't pose as the orchestrator. */
export const BROKER_NAME = "broker.dunlin.internal";

/** Where agents find the orchestrator. */
export interface Endpoints {
  httpsUrl: string;
  brokerUrl: string;
}

/** What an agent of any version sends to enrol or to check in. */
export interface Greeting {
  protocols: Protocols;
  proof?: Proof;
  instance?: string;
}

export interface EnrolRequest {
  protocols?: Protocols;
  /** A join token's. */
  secret?: string;
  /** Or, from a copy of a node's data directory, that node's key vouching for the new one. */
  origin?: Proof;
  /** P-256, as SPKI in PEM. */
  publicKey: string;
  name: string;
  info: NodeInfo;
}

export interface EnrolReply {
  name: string;
  certificate: string;
  brokerUrl: string;
}

export interface CheckInRequest {
  protocols?: Protocols;
  /** Signs `instance`. */
  proof: Proof;
  /** New each time an agent starts. */
  instance: string;
  name: string;
  info: NodeInfo;
}

export type CheckInReply =
  /** `COPY` means that another agent is connected with the same key. */
  | { standing: "REVOKED" | "COPY" }
  /** With the orchestrator's own, of which the agent speaks none. */
  | { standing: "INCOMPATIBLE"; protocols: Protocols }
  | {
      standing: Node["membership"];
      name: string;
      /** Its work has been given up on. A node that a restored backup does not know keeps working. */
      standsDown: boolean;
      brokerUrl: string;
      /** If it is due for a new one. */
      certificate?: string;
      againInMs: number;
    };
