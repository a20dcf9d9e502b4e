import { mkdir, readdir, readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { isDiskFull } from "../../core/base/failure.ts";
import type { Chunks } from "../../core/base/frames.ts";
import type { Node } from "../../core/model/node.ts";
import {
  exists,
  makePrivateDirectory,
  readJsonFile,
  sha256OfFile,
  syncPath,
  unlessMissing,
  writeFileDurably,
} from "../../core/platform/files.ts";
import { openLevelStore, StoreDamaged } from "../../core/platform/level-store.ts";
import type { Change, Store } from "../../core/platform/store.ts";
import { unpackArchive } from "../../core/platform/unpack-archive.ts";
import { KEYS_FILE } from "../access/authority.ts";
import { BLOBS_DIRECTORY, UPLOADS_DIRECTORY } from "../blobs/backend.ts";
import type { AuditEntry } from "../state/audit.ts";
import { FORMAT_VERSION, keys, STORE_DIRECTORY } from "../state/layout.ts";
import { accessChangesSince } from "./access-changes.ts";
import { MANIFEST_FILE, type Manifest, pageName } from "./archive.ts";
import { changesAgainstReruns } from "./at-most-once.ts";
import { saveUndownloaded } from "./undownloaded.ts";

/** A backup is unpacked and checked here. */
const UNPACKING = "restore.tmp";
/** The rename to this directory commits the restore. Any start that finds the directory finishes it. */
export const STAGED = "restore";
export const REPLACED = "before-restore";
const PARTS = [KEYS_FILE, STORE_DIRECTORY, BLOBS_DIRECTORY, UPLOADS_DIRECTORY];

export interface RestoreOptions {
  directory: string;
  /** The store that is being replaced. It records what was revoked or started since the backup. */
  current: Store | undefined;
  by: string;
  /** Receives the backup's CA certificate, and throws to refuse it. */
  checkCa?(certificate: string): void;
  /** Called after the backup has been verified, and before `current` is read. */
  stopWriting?(): Promise<void>;
}

export interface Restored {
  madeAtMs: number;
  warnings: string[];
}

/** Unpacks and checks a backup beside the data that it will replace. If this throws, nothing has changed. */
export async function stageRestore(archive: Chunks, options: RestoreOptions): Promise<Restored> {
  const { directory } = options;
  const unpacked = join(directory, UNPACKING);
  await rm(unpacked, { recursive: true, force: true });
  try {
    await makePrivateDirectory(unpacked);
    const manifest = await unpack(archive, unpacked);
    await checkKeys(unpacked, options);
    await checkBlobs(unpacked);
    const warnings = await buildStore(unpacked, manifest, options);
    await syncPath(unpacked);
    await rm(join(directory, REPLACED), { recursive: true, force: true });
    await rename(unpacked, join(directory, STAGED));
    await syncPath(directory);
    return { madeAtMs: manifest.madeAtMs, warnings };
  } finally {
    await rm(unpacked, { recursive: true, force: true });
  }
}

/** Swaps in a staged backup, if there is one. Safe to repeat from any point. */
export async function finishRestore(directory: string): Promise<void> {
  const [staged, replaced] = [join(directory, STAGED), join(directory, REPLACED)];
  const waiting = await unlessMissing(readdir(staged));
  if (!waiting) return;
  await mkdir(replaced, { recursive: true, mode: 0o700 });
  for (const part of PARTS.filter((each) => waiting.includes(each))) {
    await unlessMissing(rename(join(directory, part), join(replaced, part)));
    await rename(join(staged, part), join(directory, part));
  }
  await syncPath(directory);
  await rm(staged, { recursive: true });
}

/** Restores into a data directory that is not in use. The directory may be empty, or its store damaged. */
export async function restoreInto(
  directory: string,
  archive: Chunks,
  by: string,
): Promise<Restored> {
  await makePrivateDirectory(directory);
  await finishRestore(directory);
  const path = join(directory, STORE_DIRECTORY);
  const hasStore = await exists(path);
  const current = hasStore ? await openLevelStore(path).catch(unlessDamaged) : undefined;
  const restored = await stageRestore(archive, { directory, current, by }).finally(() =>
    current?.close(),
  );
  await finishRestore(directory);
  return restored;
}

function unlessDamaged(error: unknown): undefined {
  if (error instanceof StoreDamaged) return undefined;
  throw error;
}

async function unpack(archive: Chunks, unpacked: string): Promise<Manifest> {
  await unpackArchive(archive, unpacked).catch((error: unknown) => {
    throw isDiskFull(error) || (error instanceof DunlinError && error.retryable)
      ? error
      : incomplete("it ends early, or is not a tar.gz");
  });
  const manifest = await readPart<Manifest>(unpacked, MANIFEST_FILE);
  if (manifest.format === FORMAT_VERSION) return manifest;
  throw invalid(
    `The backup has format ${manifest.format}, and this Dunlin reads format ${FORMAT_VERSION}`,
    "Restore it with the version that made it.",
  );
}

async function checkKeys(unpacked: string, { checkCa }: RestoreOptions): Promise<void> {
  const { ca } = await readPart<{ ca?: { cert?: string } }>(unpacked, KEYS_FILE);
  if (!ca?.cert) throw incomplete("it has no CA");
  checkCa?.(ca.cert);
  // The file is rewritten so that it is synced and private.
  await writeFileDurably(join(unpacked, KEYS_FILE), await readFile(join(unpacked, KEYS_FILE)));
}

async function checkBlobs(unpacked: string): Promise<void> {
  const blobs = join(unpacked, BLOBS_DIRECTORY);
  for (const path of [blobs, join(unpacked, UPLOADS_DIRECTORY)])
    await mkdir(path, { recursive: true });
  for (const digest of await readdir(blobs)) {
    if ((await sha256OfFile(join(blobs, digest))) !== digest)
      throw incomplete(`the blob ${digest} is damaged`);
    await syncPath(join(blobs, digest));
  }
  await syncPath(blobs);
}

async function buildStore(
  unpacked: string,
  { pages, madeAtMs }: Manifest,
  { directory, current, by, stopWriting }: RestoreOptions,
): Promise<string[]> {
  const store = await openLevelStore(join(unpacked, STORE_DIRECTORY));
  try {
    for (let index = 0; index < pages; index++) {
      const page = await readPart<Change[]>(unpacked, pageName(index));
      await store.commit(page.map(markIfNode), { sync: true });
    }
    await stopWriting?.();
    await store.commit(await changesAgainstReruns(store, current, Date.now()), { sync: true });
    await store.commit(await accessChangesSince(store, current), { sync: true });
    const lastAuditEntry = (await store.get<number>(keys.lastAuditEntry)) ?? 0;
    const since = current && (await readSince(current, lastAuditEntry).catch(() => undefined));
    const entry: AuditEntry = {
      atMs: Date.now(),
      by,
      message: `Restored the backup of ${new Date(madeAtMs).toISOString()}`,
    };
    const earlier = [
      ...(await store.list({ prefix: keys.auditEntry(), reverse: true, limit: 1 })),
      ...(since?.audit ?? []),
    ];
    const number = Number(earlier.at(-1)?.key.slice(keys.auditEntry().length) ?? 0) + 1;
    const restoring = [
      { key: keys.lastAuditEntry, value: number },
      { key: keys.auditEntry(number), value: entry },
    ];
    await store.commit([...(since?.revocations ?? []), ...(since?.audit ?? []), ...restoring], {
      sync: true,
    });
    return [
      "Tokens that were made after the backup are gone. If that leaves no admin token, a new one is in orchestrator/first-token.",
      ...(since ? [] : ["Revocations made after the backup are lost. Repeat them."]),
      ...(await saveUndownloaded(directory, store, current)),
    ];
  } finally {
    await store.close();
  }
}

/** The revocations and audit entries that survive a restore, if the current store can still be read. */
async function readSince(
  current: Store,
  last: number,
): Promise<Record<"revocations" | "audit", Change[]>> {
  return {
    revocations: await current.list({ prefix: keys.revocation() }),
    audit: await current.list({ prefix: keys.auditEntry(), after: keys.auditEntry(last) }),
  };
}

function markIfNode({ key, value }: Change): Change {
  const isNode = key.startsWith(keys.node());
  return { key, value: isNode ? { ...(value as Node), isRestored: true } : value };
}

async function readPart<T>(unpacked: string, name: string): Promise<T> {
  const part = await readJsonFile<T>(join(unpacked, name)).catch(() => undefined);
  if (!part) throw incomplete(`it has no readable ${name}`);
  return part;
}

function incomplete(why: string): DunlinError {
  return invalid(
    `That is not a whole backup: ${why}`,
    "Give a file that `dunlin backup` wrote. Nothing has changed.",
  );
}
