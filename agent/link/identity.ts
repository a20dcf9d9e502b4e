import { createPublicKey, X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { DunlinError, invalid, messageOf } from "../../core/model/errors.ts";
import type { NodeInfo } from "../../core/model/node.ts";
import { readJsonFile, unlessMissing, writeFileDurably } from "../../core/platform/files.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { retry } from "../../core/platform/retry.ts";
import {
  type Credentials,
  type Endpoints,
  type EnrolReply,
  type EnrolRequest,
  fingerprintOf,
  type JoinToken,
  keyIdOf,
  newKeyPair,
  parseJoinToken,
} from "../../core/protocol/enrolment.ts";
import { CA_PATH, ENROL_PATH } from "../../core/protocol/transfers.ts";
import { HttpsClient, mayPass } from "./https-client.ts";

const ENROL_BACKOFF = { firstMs: 1000, maxMs: 60_000 };

/** What enrolment leaves on the device, beside the key. The token is not kept. */
interface Membership extends Endpoints {
  name: string;
  ca: string;
  cert: string;
}

export interface Identity extends Endpoints {
  name: string;
  keyId: string;
  credentials: Credentials;
}

export interface IdentityOptions extends Platform {
  directory: string;
  /** Asked for only if this device has not enrolled yet. */
  joinToken(): Promise<string | undefined> | string | undefined;
  /** The fleet that the device is meant to be in, if that is known. */
  caFingerprint?: string;
  nameFor(keyId: string): string;
  info: NodeInfo;
  signal: AbortSignal;
}

/** Reads the device's key and certificate, and enrols first if it has none. */
export async function loadIdentity(options: IdentityOptions): Promise<Identity> {
  const key = await loadKey(join(options.directory, "node.key"));
  const path = join(options.directory, "membership.json");
  let membership = await readJsonFile<Membership>(path);
  if (!membership) {
    const token = await options.joinToken();
    if (token === undefined) {
      throw invalid(
        "This device has not joined a fleet yet",
        "Run `dunlin join-token` beside the orchestrator, and pass what it prints with --join.",
      );
    }
    membership = await enrol(parseJoinToken(token), key, options);
    await writeFileDurably(path, JSON.stringify(membership, null, 2));
  }
  const { ca, cert, ...rest } = membership;
  if (options.caFingerprint !== undefined && options.caFingerprint !== fingerprintOf(ca)) {
    throw invalid(
      `The agent in ${options.directory} belongs to another fleet`,
      "Choose another --data-dir, or delete that directory to make it a new node of this one.",
    );
  }
  return { ...rest, keyId: keyIdOf(createPublicKey(key)), credentials: { ca, cert, key } };
}

/** The key is on disk before it is used, so an enrolment that was cut short can be repeated. */
async function loadKey(path: string): Promise<string> {
  const stored = await unlessMissing(readFile(path, "utf8"));
  if (stored !== undefined) return stored;
  const { key } = newKeyPair();
  await writeFileDurably(path, key);
  return key;
}

/** Keeps trying while the orchestrator is out of reach: a device may boot before its link does. */
function enrol(token: JoinToken, key: string, options: IdentityOptions): Promise<Membership> {
  const { info, nameFor, logger, signal } = options;
  const publicKey = createPublicKey(key);
  const request: EnrolRequest = {
    secret: token.secret,
    publicKey: publicKey.export({ type: "spki", format: "pem" }).toString(),
    name: nameFor(keyIdOf(publicKey)),
    info,
  };
  const shouldRetry = (error: unknown): boolean => {
    if (!mayPass(error)) return false;
    logger.warn(
      { url: token.url, error: messageOf(error) },
      "Can't reach the orchestrator to enrol",
    );
    return true;
  };
  return retry(options, { backoff: ENROL_BACKOFF, signal, shouldRetry }, async () => {
    const ca = await fetchCa(token, signal);
    const https = new HttpsClient(token.url, { ca });
    const reply = await https
      .json<EnrolReply>({ method: "POST", path: ENROL_PATH, body: JSON.stringify(request), signal })
      .finally(() => https.close());
    const { name, certificate: cert, brokerUrl } = reply;
    return { name, httpsUrl: token.url, brokerUrl, ca, cert };
  });
}

/** The one call that can't check the server. It sends nothing, and the token vouches for the reply. */
async function fetchCa({ url, caFingerprint }: JoinToken, signal: AbortSignal): Promise<string> {
  const https = new HttpsClient(url, { rejectUnauthorized: false });
  const { ca } = await https
    .json<{ ca: string }>({ method: "GET", path: CA_PATH, signal })
    .finally(() => https.close());
  // Only the certificate that was checked is trusted, not whatever may follow it in the text.
  const pem = new X509Certificate(ca).toString();
  if (fingerprintOf(pem) === caFingerprint) return pem;
  throw new DunlinError(
    "Forbidden",
    `The server at ${url} is not the orchestrator that made this token`,
    "Get a new token, and check that no proxy on the way inspects TLS.",
  );
}
