import {
  createHash,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
  sign,
  verify,
  X509Certificate,
} from "node:crypto";
import { invalid } from "../model/errors.ts";
import type { Node, NodeInfo } from "../model/node.ts";
import type { Protocols } from "../model/upgrade.ts";

/** The name in the orchestrator's certificate. Agents trust only its CA, so any address serves. */
export const SERVER_NAME = "orchestrator.dunlin.internal";

/** A broker that runs elsewhere has only this name, so it can't pose as the orchestrator. */
export const BROKER_NAME = "broker.dunlin.internal";

export interface JoinToken {
  /** The orchestrator's HTTPS address for agents. */
  url: string;
  caFingerprint: string;
  secret: string;
}

/** Where agents find the orchestrator. */
export interface Endpoints {
  httpsUrl: string;
  brokerUrl: string;
}

/** Shows that a device holds a key, even once that key's certificate has expired. */
export interface Proof {
  /** P-256, as SPKI in PEM. */
  publicKey: string;
  certificate: string;
  signature: string;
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

/** A node's side of mutual TLS, in PEM. */
export interface Credentials {
  ca: string;
  cert: string;
  key: string;
}

const TOKEN = /^dunlin1\.([\w-]+)\.([\w-]{43})\.([\w-]{32})$/;

export function formatJoinToken({ url, caFingerprint, secret }: JoinToken): string {
  return ["dunlin1", Buffer.from(url).toString("base64url"), caFingerprint, secret].join(".");
}

export function parseJoinToken(text: string): JoinToken {
  const [, address = "", caFingerprint, secret] = TOKEN.exec(text.replace(/\s+/g, "")) ?? [];
  const url = Buffer.from(address, "base64url").toString();
  if (text.trim().startsWith("dunlin_"))
    throw invalid("That is an API token, not a join token", "Get one with `dunlin join-token`.");
  if (!caFingerprint || !secret || !url.startsWith("https://") || !URL.canParse(url)) {
    throw invalid(
      "The join token is not whole",
      "Copy all of what `dunlin join-token` prints; it starts with dunlin1.",
    );
  }
  return { url, caFingerprint, secret };
}

export function fingerprintOf(certificate: string): string {
  return createHash("sha256").update(new X509Certificate(certificate).raw).digest("base64url");
}

/** Every key in a fleet is P-256. The private half is PKCS #8, in PEM. */
export function newKeyPair(): { publicKey: KeyObject; key: string } {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  return { publicKey, key: privateKey.export({ type: "pkcs8", format: "pem" }).toString() };
}

export function keyIdOf(publicKey: KeyObject): string {
  const spki = publicKey.export({ type: "spki", format: "der" });
  return createHash("sha256").update(spki).digest("hex").slice(0, 32);
}

export function publicPemOf(key: string): string {
  return createPublicKey(key).export({ type: "spki", format: "pem" }).toString();
}

export function prove({ key, cert }: Pick<Credentials, "key" | "cert">, subject: string): Proof {
  const signature = sign("sha256", statementAbout(subject), key).toString("base64url");
  return { publicKey: publicPemOf(key), certificate: cert, signature };
}

export function proves({ publicKey, signature }: Proof, subject: string): boolean {
  try {
    return verify(
      "sha256",
      statementAbout(subject),
      publicKey,
      Buffer.from(signature, "base64url"),
    );
  } catch {
    return false;
  }
}

function statementAbout(subject: string): Buffer {
  return Buffer.from(`Dunlin proof of key\n${subject}`);
}
