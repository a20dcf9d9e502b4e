import { type KeyObject, randomBytes } from "node:crypto";
import { join } from "node:path";
import { readJsonFile, writeFileDurably } from "../../core/platform/files.ts";
import { fingerprintOf } from "../../core/protocol/enrolment.ts";
import type { Identity } from "./certificates.ts";

interface Keys {
  ca: Identity;
  server: Identity;
  /** Signs result URLs. */
  urlSecret: string;
}

/** The fleet's certificate authority, and the orchestrator's other secrets. */
export interface Authority {
  caCertificate: string;
  caFingerprint: string;
  urlSecret: string;
  /** Options for a server that checks its clients against the CA. */
  serverTls: { ca: string; cert: string; key: string; requestCert: true };
  certify(publicKey: KeyObject): Promise<string>;
}

// The X.509 library is large, and is needed only at the first start and when a node enrols.
const certificates = (): Promise<typeof import("./certificates.ts")> => import("./certificates.ts");

/** Loads the keys from the directory, or makes them. They live outside the store. */
export async function openAuthority(directory: string): Promise<Authority> {
  const path = join(directory, "keys.json");
  const { ca, server, urlSecret } = (await readJsonFile<Keys>(path)) ?? (await createKeys(path));
  return {
    caCertificate: ca.cert,
    caFingerprint: fingerprintOf(ca.cert),
    urlSecret,
    serverTls: { ca: ca.cert, ...server, requestCert: true },
    certify: async (publicKey) => (await certificates()).certifyNode(ca, publicKey),
  };
}

async function createKeys(path: string): Promise<Keys> {
  const { createCa, createServerIdentity } = await certificates();
  const ca = await createCa();
  const keys = {
    ca,
    server: await createServerIdentity(ca),
    urlSecret: randomBytes(32).toString("base64url"),
  };
  await writeFileDurably(path, JSON.stringify(keys));
  return keys;
}
