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
  /** The secret of a join token. */
  secret?: string;
  /** In place of `secret`: a clone of a node's data directory vouches for its new key with the old one. */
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
  /** A signature of `instance`. */
  proof: Proof;
  /** An ID that changes each time the agent starts. */
  instance: string;
  name: string;
  info: NodeInfo;
}

export type CheckInReply =
  /** `COPY` means that another agent is connected with the same key. */
  | { standing: "REVOKED" | "COPY" }
  /** `protocols` are the orchestrator's versions, none of which the agent supports. */
  | { standing: "INCOMPATIBLE"; protocols: Protocols }
  | {
      standing: Node["membership"];
      name: string;
      /** Whether the node must stop its work. A node that a restored backup does not know keeps working. */
      standsDown: boolean;
      brokerUrl: string;
      /** A new certificate, if the node's is due for renewal. */
      certificate?: string;
      againInMs: number;
    };
