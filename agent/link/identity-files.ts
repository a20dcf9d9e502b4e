import { createPublicKey, X509Certificate } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { syncPath, unlessMissing } from "../../core/platform/files.ts";
import type { Logger } from "../../core/platform/logger.ts";
import type { Endpoints } from "../../core/protocol/enrolment.ts";
import { keyIdOf, prove, proves } from "../../core/protocol/keys.ts";
import {
  copyPathOf,
  parseIntactJson,
  readWithCopy,
  repairWithCopy,
  writeWithCopy,
} from "../store/copied-file.ts";
import { KEY_FILE, MEMBERSHIP_FILE, ORIGIN_KEY_FILE } from "../store/layout.ts";

/** What enrolment leaves on the device, beside the key. The token is not kept. */
export interface Membership extends Endpoints {
  name: string;
  keyId: string;
  ca: string;
  cert: string;
  /** The URL last announced. `brokerUrl` follows only changes to it, so that a manual edit lasts. */
  announcedBrokerUrl: string;
  /** The addresses of any other orchestrators, besides `httpsUrl`. */
  standbyUrls?: string[];
  /** The ID of the board that enrolled, if it has one. */
  board?: string;
}

/** The usable parts of the agent's identity, each taken from its file or else from that file's copy. */
export interface IdentityFiles {
  membership?: Membership;
  membershipText?: string;
  key?: string;
  originKey?: string;
}

/** Writes nothing, so that the doctor can use it and a full disk can't make it fail. */
export async function readIdentityFiles(directory: string, board?: string): Promise<IdentityFiles> {
  const originKey = await unlessMissing(readFile(join(directory, ORIGIN_KEY_FILE), "utf8"));
  const originId = idOf(originKey);
  const texts = await readWithCopy(join(directory, MEMBERSHIP_FILE));
  const [own, copy] = texts.map(parseMembership);
  // A cloned directory must not get the original's key back from a copy.
  const keys = (await readWithCopy(join(directory, KEY_FILE))).filter(
    (each) => ![undefined, originId].includes(idOf(each)),
  );
  const key = keys.find((each) => idOf(each) === own?.keyId) ?? keys[0];
  // A copy for another key is left over from an earlier identity.
  const isCopyUsable = copy && (key === undefined || [idOf(key), originId].includes(copy.keyId));
  const prefersCopy =
    isCopyUsable &&
    texts[0] !== texts[1] &&
    (!own || (isCorrupt(own, copy, board) && isCertified(copy)));
  const [membership, membershipText] = prefersCopy ? [copy, texts[1]] : [own, own && texts[0]];
  return { membership, membershipText, key, originKey };
}

/** Restores damaged files and writes missing copies. It writes nothing if all are intact. */
export async function repairIdentityFiles(
  directory: string,
  { key, membershipText }: IdentityFiles,
  logger: Logger,
): Promise<void> {
  if (key) await repairWithCopy(join(directory, KEY_FILE), key, logger);
  if (membershipText)
    await repairWithCopy(join(directory, MEMBERSHIP_FILE), membershipText, logger);
}

export function rejoinHint(directory: string, name = "NAME"): string {
  return `Delete ${directory}, and join with a token from \`dunlin join-token --replace ${name}\`.`;
}

/** False if either board has no ID. */
export function isFromOtherBoard(membership: Membership, board: string | undefined): boolean {
  return membership.board !== undefined && board !== undefined && membership.board !== board;
}

export function hasMembershipFile(directory: string): boolean {
  const path = join(directory, MEMBERSHIP_FILE);
  return existsSync(path) || existsSync(copyPathOf(path));
}

/** Deleting both files and giving a token asks for a new node, so this deletes the copies too. */
export async function finishReset(
  directory: string,
  joinToken: () => Promise<string | undefined> | string | undefined,
): Promise<void> {
  const paths = [KEY_FILE, MEMBERSHIP_FILE].map((name) => join(directory, name));
  const copies = paths.map(copyPathOf).filter(existsSync);
  if (copies.length === 0 || [...paths, join(directory, ORIGIN_KEY_FILE)].some(existsSync)) return;
  if ((await joinToken()) === undefined) return;
  for (const path of copies) await rm(path);
  await syncPath(directory);
}

export function saveMembership(directory: string, membership: Membership): Promise<void> {
  return writeWithCopy(join(directory, MEMBERSHIP_FILE), JSON.stringify(membership, null, 2));
}

/** Renames the key, so that it is never used to connect again, even after a crash. */
export async function markAsCopy(directory: string): Promise<void> {
  const { key } = await readIdentityFiles(directory);
  if (key === undefined) return;
  const path = join(directory, KEY_FILE);
  const [text] = await readWithCopy(path);
  const [good, other] = text === key ? [path, copyPathOf(path)] : [copyPathOf(path), path];
  await rename(good, join(directory, ORIGIN_KEY_FILE));
  await rm(other, { force: true });
  await syncPath(directory);
}

/** Returns undefined for a damaged key. Only signing reveals damage to the private half. */
export function idOf(key: string | undefined): string | undefined {
  try {
    return key && proves(prove({ key, cert: "" }, ""), "")
      ? keyIdOf(createPublicKey(key))
      : undefined;
  } catch {
    return undefined;
  }
}

function parseMembership(text: string | undefined): Membership | undefined {
  try {
    const membership = parseIntactJson(text) as Membership;
    const { ca, cert, httpsUrl, brokerUrl, standbyUrls } = membership;
    for (const pem of [ca, cert]) new X509Certificate(pem);
    for (const url of [httpsUrl, brokerUrl, ...(standbyUrls ?? [])]) new URL(url);
    return typeof membership.name === "string" ? membership : undefined;
  } catch {
    return undefined;
  }
}

/** Any other difference from the copy counts as the operator's edit, such as a new address. */
function isCorrupt(own: Membership, copy: Membership, board: string | undefined): boolean {
  return !isCertified(own) || (board !== undefined && own.board !== board && copy.board === board);
}

function isCertified({ keyId, ca, cert }: Membership): boolean {
  try {
    const [authority, certificate] = [new X509Certificate(ca), new X509Certificate(cert)];
    return (
      [authority, certificate].every((each) => each.verify(authority.publicKey)) &&
      keyIdOf(certificate.publicKey) === keyId
    );
  } catch {
    return false;
  }
}
