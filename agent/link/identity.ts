import { createPublicKey, X509Certificate } from "node:crypto";
import { readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { invalid } from "../../core/model/errors.ts";
import { syncPath, unlessMissing, writeFileDurably } from "../../core/platform/files.ts";
import type { Endpoints } from "../../core/protocol/enrolment.ts";
import { parseJoinToken } from "../../core/protocol/join-token.ts";
import {
  fingerprintOf,
  keyIdOf,
  newKeyPair,
  type TlsCredentials,
} from "../../core/protocol/keys.ts";
import { KEY_FILE, MEMBERSHIP_FILE, ORIGIN_KEY_FILE } from "../store/layout.ts";
import { type Application, enrol, fetchCa } from "./enrol.ts";

/** What enrolment leaves on the device, beside the key. The token is not kept. */
export interface Membership extends Endpoints {
  name: string;
  keyId: string;
  ca: string;
  cert: string;
  /** What the orchestrator last said. `brokerUrl` follows it only when it changes, so an edit lasts. */
  announcedBrokerUrl: string;
  /** Where there are several orchestrators, the addresses beside `httpsUrl`. */
  standbyUrls?: string[];
  /** The machine that enrolled, if it can be told from others. */
  board?: string;
}

/** The owner's word on where the orchestrator is, over what the device has learned. */
export interface Addresses {
  httpsUrls?: string[];
  brokerUrl?: string;
}

export interface Identity {
  membership: Membership;
  key: string;
}

export interface IdentityOptions extends Application {
  directory: string;
  board?: string;
  addresses?: Addresses;
  /** Asked for only if this device has not enrolled yet. */
  joinToken(): Promise<string | undefined> | string | undefined;
  /** The fleet that the device is meant to be in, if that is known. */
  caFingerprint?: string;
  nameFor(keyId: string): string;
}

export function credentialsOf({ membership: { ca, cert }, key }: Identity): TlsCredentials {
  return { ca, cert, key };
}

/** Reads the device's key and certificate. It enrols first if it has none, or has only another's. */
export async function loadIdentity(options: IdentityOptions): Promise<Identity> {
  const { directory, caFingerprint } = options;
  let membership = (await readMembership(directory)) ?? (await joinWithToken(options));
  if (caFingerprint !== undefined && caFingerprint !== fingerprintOf(membership.ca)) {
    throw invalid(
      `The agent in ${directory} belongs to another fleet`,
      "Choose another --data-dir, or delete that directory to make it a new node of this one.",
    );
  }

  const originKey = await readKey(directory, ORIGIN_KEY_FILE);
  if (originKey !== undefined) {
    if (idOf(originKey) === membership.keyId)
      membership = await joinAsCopy({ membership, key: originKey }, options);
    await rm(join(directory, ORIGIN_KEY_FILE));
  }

  const key = await readKey(directory, KEY_FILE);
  if (key !== undefined && idOf(key) === membership.keyId) return { membership, key };
  throw invalid(
    `${join(directory, KEY_FILE)} is missing or damaged`,
    `Delete ${directory}, and join with a token from \`dunlin join-token --replace ${membership.name}\`.`,
  );
}

/** Whether the directory is a copy that has yet to get its own key. One from another board is. */
export async function isCopy(directory: string, board: string | undefined): Promise<boolean> {
  if ((await readKey(directory, ORIGIN_KEY_FILE)) !== undefined) return true;
  const home = (await readMembership(directory))?.board;
  if (home === undefined || board === undefined || home === board) return false;
  await markAsCopy(directory);
  return true;
}

/** From here on the key is never used to connect again, whatever crashes. */
export async function markAsCopy(directory: string): Promise<void> {
  await rename(join(directory, KEY_FILE), join(directory, ORIGIN_KEY_FILE));
  await syncPath(directory);
}

export function saveMembership(directory: string, membership: Membership): Promise<void> {
  return writeFileDurably(join(directory, MEMBERSHIP_FILE), JSON.stringify(membership, null, 2));
}

async function joinWithToken(options: IdentityOptions): Promise<Membership> {
  const text = await options.joinToken();
  if (text === undefined) {
    throw invalid(
      (await readKey(options.directory, KEY_FILE)) === undefined
        ? "This device has not joined a fleet yet"
        : `This device has a key but no readable ${MEMBERSHIP_FILE}; with a token it comes back as the same node`,
      "Run `dunlin join-token` beside the orchestrator, and pass what it prints with --join.",
    );
  }
  const given = parseJoinToken(text);
  const token = { ...given, url: options.addresses?.httpsUrls?.[0] ?? given.url };
  // The key is made only once the orchestrator is in reach, so an image that never was holds none.
  const ca = await fetchCa(token, options);
  return register({ httpsUrl: token.url, ca }, { secret: token.secret }, options);
}

async function joinAsCopy(origin: Identity, options: IdentityOptions): Promise<Membership> {
  const { name, ca, httpsUrl } = origin.membership;
  options.logger.warn(
    { of: name },
    "This data directory is a copy, and joins as a new node that waits for approval",
  );
  return register(
    { ca, httpsUrl: options.addresses?.httpsUrls?.[0] ?? httpsUrl },
    { origin: credentialsOf(origin) },
    { ...options, nameFor: () => name },
  );
}

async function register(
  { httpsUrl, ca }: Pick<Membership, "httpsUrl" | "ca">,
  warrant: { secret: string } | { origin: TlsCredentials },
  options: IdentityOptions,
): Promise<Membership> {
  const { directory, board, nameFor } = options;
  // On disk before it is used, so an enrolment that was cut short is repeated and leaves no ghost.
  let key = await readKey(directory, KEY_FILE);
  if (key === undefined || idOf(key) === undefined) {
    key = newKeyPair().key;
    await writeFileDurably(join(directory, KEY_FILE), key);
  }
  const keyId = keyIdOf(createPublicKey(key));
  const {
    name,
    certificate: cert,
    brokerUrl,
  } = await enrol({ httpsUrl, ca, key, name: nameFor(keyId), ...warrant }, options);
  const membership = {
    name,
    keyId,
    httpsUrl,
    brokerUrl,
    announcedBrokerUrl: brokerUrl,
    board,
    ca,
    cert,
  };
  await saveMembership(directory, membership);
  return membership;
}

/** One that is damaged counts as none: with its key and any token the device gets it again. */
async function readMembership(directory: string): Promise<Membership | undefined> {
  const text = await unlessMissing(readFile(join(directory, MEMBERSHIP_FILE), "utf8"));
  return text === undefined ? undefined : parseMembership(text);
}

function readKey(directory: string, name: string): Promise<string | undefined> {
  return unlessMissing(readFile(join(directory, name), "utf8"));
}

export function idOf(key: string): string | undefined {
  try {
    return keyIdOf(createPublicKey(key));
  } catch {
    return undefined;
  }
}

export function parseMembership(text: string): Membership | undefined {
  try {
    const membership = JSON.parse(text) as Membership;
    for (const pem of [membership.ca, membership.cert]) new X509Certificate(pem);
    for (const url of [membership.httpsUrl, membership.brokerUrl]) new URL(url);
    return membership;
  } catch {
    return undefined;
  }
}
