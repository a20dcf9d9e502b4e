import { createHash, generateKeyPairSync, type KeyObject, X509Certificate } from "node:crypto";
import { invalid } from "../model/errors.ts";
import type { NodeInfo } from "../model/node.ts";

/** The name in the orchestrator's certificate. Agents trust only its CA, so any address serves. */
export const SERVER_NAME = "orchestrator.dunlin.internal";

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

export interface EnrolRequest {
  secret: string;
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
