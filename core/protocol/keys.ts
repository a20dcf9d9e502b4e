import {
  createHash,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
  sign,
  verify,
  X509Certificate,
} from "node:crypto";
import type { Signature } from "../model/upgrade.ts";

const PROOF_PREFIX = "Dunlin proof of key\n";

/** Shows that a device holds a key, even once that key's certificate has expired. */
export interface Proof extends Signature {
  certificate: string;
}

/** A node's side of mutual TLS, in PEM. */
export interface TlsCredentials {
  ca: string;
  cert: string;
  key: string;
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

export function signText(statement: string, key: string): Signature {
  const signature = sign("sha256", Buffer.from(statement), key).toString("base64url");
  return { publicKey: publicPemOf(key), signature };
}

export function isSigned(statement: string, { publicKey, signature }: Signature): boolean {
  try {
    return verify("sha256", Buffer.from(statement), publicKey, Buffer.from(signature, "base64url"));
  } catch {
    return false;
  }
}

export function prove({ key, cert }: Pick<TlsCredentials, "key" | "cert">, subject: string): Proof {
  return { ...signText(PROOF_PREFIX + subject, key), certificate: cert };
}

export function proves(proof: Proof, subject: string): boolean {
  return isSigned(PROOF_PREFIX + subject, proof);
}
