import { createPublicKey } from "node:crypto";
import { rm } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { invalid } from "../../core/base/errors.ts";
import { nameWithSuffix, SERIAL_IN_NAME } from "../../core/model/node.ts";
import { parseJoinToken } from "../../core/protocol/join-token.ts";
import {
  fingerprintOf,
  keyIdOf,
  newKeyPair,
  type TlsCredentials,
} from "../../core/protocol/keys.ts";
import { writeWithCopy } from "../store/copied-file.ts";
import { KEY_FILE, MEMBERSHIP_FILE, ORIGIN_KEY_FILE } from "../store/layout.ts";
import { type EnrolOptions, enrol, fetchCa } from "./enrol.ts";
import {
  idOf,
  isFromOtherBoard,
  type Membership,
  markAsCopy,
  readIdentityFiles,
  rejoinHint,
  repairIdentityFiles,
  saveMembership,
} from "./identity-files.ts";

const NAME_LENGTH_MAX = 63;

/** The orchestrator's addresses as the operator set them. They override the learned ones. */
export interface Addresses {
  httpsUrls?: string[];
  brokerUrl?: string;
}

export interface Identity {
  membership: Membership;
  key: string;
}

export interface IdentityOptions extends EnrolOptions {
  directory: string;
  board?: string;
  addresses?: Addresses;
  /** Called only if this device has not enrolled yet. */
  joinToken(): Promise<string | undefined> | string | undefined;
  /** Identifies the fleet that the device should belong to, if that is known. */
  caFingerprint?: string;
  /** The name that the operator gave, which may ask for the serial number. */
  name?: string;
}

export function credentialsOf({ membership: { ca, cert }, key }: Identity): TlsCredentials {
  return { ca, cert, key };
}

/** Reads the device's key and certificate. It enrols first if they are missing or were cloned. */
export async function loadIdentity(options: IdentityOptions): Promise<Identity> {
  const { directory, board, caFingerprint, logger } = options;
  const found = await readIdentityFiles(directory, board);
  let membership = found.membership ?? (await joinWithToken(options, found.key));
  if (caFingerprint !== undefined && caFingerprint !== fingerprintOf(membership.ca)) {
    throw invalid(
      `The agent in ${directory} belongs to another fleet`,
      "Choose another --data-dir, or delete that directory to make it a new node of this one.",
    );
  }

  const { originKey } = found;
  if (originKey !== undefined) {
    if (idOf(originKey) === membership.keyId)
      membership = await joinAsCopy({ membership, key: originKey }, options);
    await rm(join(directory, ORIGIN_KEY_FILE));
  }

  const files = membership === found.membership ? found : await readIdentityFiles(directory);
  const { key } = files;
  if (key !== undefined && idOf(key) === membership.keyId) {
    await repairIdentityFiles(directory, files, logger);
    return { membership, key };
  }
  throw invalid(
    `${join(directory, KEY_FILE)} is missing or damaged`,
    rejoinHint(directory, membership.name),
  );
}

/** Whether the directory is a copy without its own key. Marks it as one if the board has changed. */
export async function isCopy(directory: string, board: string | undefined): Promise<boolean> {
  const { originKey, membership } = await readIdentityFiles(directory, board);
  if (originKey !== undefined) return true;
  if (!membership || !isFromOtherBoard(membership, board)) return false;
  await markAsCopy(directory);
  return true;
}

async function joinWithToken(
  options: IdentityOptions,
  key: string | undefined,
): Promise<Membership> {
  const text = await options.joinToken();
  if (text === undefined) {
    throw invalid(
      key === undefined
        ? "This device has not joined a fleet yet"
        : `This device has a key but no readable ${MEMBERSHIP_FILE}; with a token it comes back as the same node`,
      "Run `dunlin join-token` beside the orchestrator, and pass what it prints with --join.",
    );
  }
  const given = parseJoinToken(text);
  const token = { ...given, url: options.addresses?.httpsUrls?.[0] ?? given.url };
  // The key is made only once the orchestrator answers, so an image prepared offline has no key.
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
    { ...options, name },
  );
}

async function register(
  { httpsUrl, ca }: Pick<Membership, "httpsUrl" | "ca">,
  proof: { secret: string } | { origin: TlsCredentials },
  options: IdentityOptions,
): Promise<Membership> {
  const { directory, board } = options;
  // The key is stored first, so that an interrupted enrolment is repeated for the same node.
  let { key } = await readIdentityFiles(directory);
  if (key === undefined) {
    key = newKeyPair().key;
    await writeWithCopy(join(directory, KEY_FILE), key);
  }
  const keyId = keyIdOf(createPublicKey(key));
  const applicant = { httpsUrl, ca, key, name: nameToAskFor(options, keyId), ...proof };
  const { name, certificate: cert, brokerUrl } = await enrol(applicant, options);
  const urls = { httpsUrl, brokerUrl, announcedBrokerUrl: brokerUrl };
  const membership = { name, keyId, ...urls, board, ca, cert };
  await saveMembership(directory, membership);
  return membership;
}

function nameToAskFor({ name, info }: IdentityOptions, keyId: string): string {
  if (name === undefined) return defaultName(keyId);
  // Serial numbers differ at their ends.
  const lengthMax = NAME_LENGTH_MAX - name.replace(SERIAL_IN_NAME, "").length;
  return name.replace(SERIAL_IN_NAME, (info.devices.serial ?? keyId.slice(0, 8)).slice(-lengthMax));
}

/** Every Pi is named `raspberrypi`, so the host name gets a suffix. */
function defaultName(keyId: string): string {
  const host = hostname()
    .replace(/\..*|[^\w-]/g, "")
    .replace(/^[_-]+/, "")
    .slice(0, 48);
  return nameWithSuffix(host || "node", keyId);
}
