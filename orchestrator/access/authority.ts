import { createHash, type KeyObject, randomBytes, X509Certificate } from "node:crypto";
import { join } from "node:path";
import { invalid } from "../../core/base/errors.ts";
import type { Signature } from "../../core/model/upgrade.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { exists, readJsonFile, writeFileDurably } from "../../core/platform/files.ts";
import { signManifest } from "../../core/protocol/bundle-signatures.ts";
import { BROKER_NAME, SERVER_NAME } from "../../core/protocol/enrolment.ts";
import {
  fingerprintOf,
  keyIdOf,
  newKeyPair,
  type TlsCredentials,
} from "../../core/protocol/keys.ts";
import { ORCHESTRATOR_ID } from "../../core/protocol/topics.ts";
import type { Identity } from "./certificates.ts";

export const KEYS_FILE = "keys.json";
const DEFAULT_LIFETIME_MS = 90 * 86_400_000;

interface Keys {
  ca: Identity;
  server: Identity;
  /** The secret that signs result URLs, and from which the keys for secrets and webhooks are derived. */
  rootSecret: string;
}

/** The fleet's certificate authority, and the orchestrator's other secrets. */
export interface Authority {
  caCertificate: string;
  caFingerprint: string;
  rootSecret: string;
  /** Options for a server that checks its clients against the CA. */
  serverTls: { ca: string; cert: string; key: string; requestCert: true };
  /** The server's key, as curl's `--pinnedpubkey` takes it. */
  serverPin: string;
  signManifest(manifest: string): Signature;
  /** How long a node's certificate is valid. */
  lifetimeMs: number;
  certify(publicKey: KeyObject): Promise<string>;
  /** Whether a third of the certificate's lifetime has passed. */
  needsRenewal(certificate: string): boolean;
  hasCertified(certificate: string, keyId: string): Promise<boolean>;
  /** Issues credentials to an external broker. */
  issueToBroker(): Promise<TlsCredentials>;
  /** Issues client credentials to the orchestrator, for an external broker or for the leader. */
  issueToOrchestrator(): Promise<TlsCredentials>;
}

// The X.509 library is large, and is needed only at the first start and when a node enrols.
const certificates = (): Promise<typeof import("./certificates.ts")> => import("./certificates.ts");

export function hasKeys(directory: string): Promise<boolean> {
  return exists(join(directory, KEYS_FILE));
}

/** A fleet that has nodes must keep its keys, because a new CA would lock out every node. */
export async function requireKeys(directory: string): Promise<void> {
  if (await hasKeys(directory)) return;
  throw invalid(
    `${join(directory, KEYS_FILE)} is missing, and no node can connect without it`,
    "Restore a backup with `dunlin restore FILE --data-dir DIRECTORY`, or begin a new fleet in another --data-dir.",
  );
}

/** Loads the keys from the directory, or creates them. They are not kept in the store. */
export async function openAuthority(
  directory: string,
  clock: Clock,
  lifetimeMs: number = DEFAULT_LIFETIME_MS,
): Promise<Authority> {
  const path = join(directory, KEYS_FILE);
  const { ca, server, rootSecret } = (await readJsonFile<Keys>(path)) ?? (await createKeys(path));
  return {
    caCertificate: ca.cert,
    caFingerprint: fingerprintOf(ca.cert),
    rootSecret,
    serverTls: { ca: ca.cert, ...server, requestCert: true },
    serverPin: pinOf(server.cert),
    signManifest: (manifest) => signManifest(manifest, ca.key),
    lifetimeMs,
    certify: async (publicKey) =>
      (await certificates()).certifyClient(
        ca,
        keyIdOf(publicKey),
        publicKey,
        new Date(clock.wallMs() + lifetimeMs),
      ),
    needsRenewal: (certificate) => !(expiryOf(certificate) - clock.wallMs() > (lifetimeMs * 2) / 3),
    hasCertified: async (certificate, keyId) =>
      (await certificates()).isSignedFor(ca, certificate, keyId),
    issueToBroker: async () => ({
      ca: ca.cert,
      ...(await (await certificates()).createServerIdentity(ca, [BROKER_NAME])),
    }),
    async issueToOrchestrator() {
      const { publicKey, key } = newKeyPair();
      return {
        ca: ca.cert,
        key,
        cert: await (await certificates()).certifyClient(ca, ORCHESTRATOR_ID, publicKey),
      };
    },
  };
}

function pinOf(certificate: string): string {
  const spki = new X509Certificate(certificate).publicKey.export({ type: "spki", format: "der" });
  return `sha256//${createHash("sha256").update(spki).digest("base64")}`;
}

/** Returns NaN if the certificate can't be read. */
function expiryOf(certificate: string): number {
  try {
    return Date.parse(new X509Certificate(certificate).validTo);
  } catch {
    return Number.NaN;
  }
}

async function createKeys(path: string): Promise<Keys> {
  const { createCa, createServerIdentity } = await certificates();
  const ca = await createCa();
  const keys = {
    ca,
    server: await createServerIdentity(ca, [SERVER_NAME, BROKER_NAME]),
    rootSecret: randomBytes(32).toString("base64url"),
  };
  await writeFileDurably(path, JSON.stringify(keys));
  return keys;
}
