import { randomUUID } from "node:crypto";
import { accessSync, constants, lstatSync, realpathSync, type Stats } from "node:fs";
import { link, rename, unlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { causeOf, codeOf } from "../../core/base/errors.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import { sha256OfFile } from "../../core/platform/files.ts";
import { shareEventLoop } from "../../core/platform/time-slices.ts";
import { treeEntries } from "../../core/platform/tree-entries.ts";
import type { Reason } from "./files-left.ts";
import { PART_FILES_MAX, type SpoolFile } from "./spool-files.ts";
import { BEING_WRITTEN, findWriters } from "./writers.ts";

/** A file must be unchanged for this long, since its writer may reopen it for each write. */
const QUIET_MS = 1000;
/** An `open` that had found a file under its old name has completed after this long. */
const OPEN_MS_MAX = 250;
/** With the prefix, this many characters of a name fit in the 255 bytes that a name may have. */
const NAME_LENGTH_KEPT = 64;
const STICKY_BIT = 0o1000;

const CHANGED: Reason = { text: "the content changed after it was copied", isRoutine: true };
const NO_PERMISSION: Reason = { text: "the agent's user may not delete in that directory" };

/** A file on the node as a run left it, and the digest of the file of that name in the result. */
export interface PublishedFile extends SpoolFile {
  sha256: string;
}

/** A published file that was not deleted. */
export interface UndeletedFile extends SpoolFile {
  reason: Reason;
  /** The result holds the whole file, so it need not be published again. */
  isUnchanged: boolean;
}

/** The files below the roots that a result directory has at the same path. */
export async function findPublishedFiles(
  roots: readonly string[],
  results: readonly { name: string; hostPath: string }[],
): Promise<PublishedFile[]> {
  const found = new Map<string, PublishedFile>();
  for (const result of results) {
    // The packer uses the same walk, so a file that the result leaves out is never deleted.
    for await (const entry of treeEntries(result.hostPath, result.name)) {
      const { content, path: copy } = entry;
      const name = entry.name.slice(result.name.length);
      if (!content || typeof copy !== "string") continue;
      for (const path of roots.map((root) => join(root, name))) {
        // Any further files are published again by the next run.
        if (found.size === PART_FILES_MAX) return [...found.values()];
        const original = await plainFileAt(path);
        const { size } = content;
        // Of several copies, the one with the original's size counts.
        if (!original || found.get(path)?.size === original.size) continue;
        const sha256 = await digestOf(copy);
        if (sha256) found.set(path, { path, size, mtimeMs: original.mtimeMs, sha256 });
      }
    }
  }
  return [...found.values()];
}

/** Deletes the files that are unchanged and that nobody is writing. Returns the others. */
export async function deletePublishedFiles(
  files: readonly PublishedFile[],
  signal: AbortSignal,
): Promise<UndeletedFile[]> {
  if (files.some(({ mtimeMs }) => Date.now() - mtimeMs < QUIET_MS))
    await sleep(systemClock, QUIET_MS, signal);

  const undeleted: UndeletedFile[] = [];
  const unchanged = new Map<PublishedFile, Stats>();
  for (const file of files) {
    signal.throwIfAborted();
    const stats = await plainFileAt(file.path);
    if (!stats) continue;
    // Days may have passed, and `cp -p` or a card with coarse times can hide a change.
    if (matches(stats, file) && (await digestOf(file.path)) === file.sha256)
      unchanged.set(file, stats);
    else undeleted.push({ ...file, reason: CHANGED, isUnchanged: false });
  }

  // A check and an unlink are two steps, and a logger may open the file between them. After a
  // rename, an `open` makes a new file instead, so the second check below stays true.
  const obstacles = await findObstacles([...unchanged.keys()].map(({ path }) => path));
  const renamed = new Map<string, PublishedFile>();
  for (const [file, before] of unchanged) {
    const now = await plainFileAt(file.path);
    if (!now) continue;
    const isUnchanged = now.ino === before.ino && now.ctimeMs === before.ctimeMs;
    let reason = obstacles.get(file.path) ?? (isUnchanged ? undefined : CHANGED);
    if (!reason) {
      const path = temporaryPathFor(file.path);
      reason = await refusalOf(rename(file.path, path));
      if (!reason) renamed.set(path, file);
    }
    if (reason) undeleted.push({ ...file, reason, isUnchanged });
  }
  if (renamed.size === 0) return undeleted;

  await sleep(systemClock, OPEN_MS_MAX);
  const writers = await findWriters([...renamed.keys()]);
  for (const [path, file] of renamed) {
    const stats = await plainFileAt(path);
    if (!stats) continue;
    const reason =
      writers.get(path) ?? (matches(stats, file) ? await refusalOf(unlink(path)) : BEING_WRITTEN);
    if (reason)
      undeleted.push({ ...file, path: await restore(path, file.path), reason, isUnchanged: false });
  }
  return undeleted;
}

/** Why each of these files can't be deleted now. Files that can be deleted are absent. */
export async function findObstacles(paths: readonly string[]): Promise<Map<string, Reason>> {
  const obstacles = await findWriters(paths);
  for (const path of paths) if (!(await mayDelete(path))) obstacles.set(path, NO_PERMISSION);
  return obstacles;
}

export function matches(stats: Omit<SpoolFile, "path">, { size, mtimeMs }: SpoolFile): boolean {
  return stats.size === size && stats.mtimeMs === mtimeMs;
}

async function mayDelete(path: string): Promise<boolean> {
  await shareEventLoop();
  try {
    accessSync(dirname(path), constants.W_OK);
    const directory = lstatSync(dirname(path));
    if (!(directory.mode & STICKY_BIT)) return true;
    return [0, directory.uid, lstatSync(path).uid].includes(process.geteuid?.() ?? 0);
  } catch {
    return false;
  }
}

/** The name keeps its ending and is not hidden, so that after a crash the next run takes the file. */
function temporaryPathFor(path: string): string {
  const ending = basename(path).slice(-NAME_LENGTH_KEPT);
  return join(dirname(path), `dunlin-${randomUUID().slice(0, 8)}-${ending}`);
}

/**
 * Gives a file its name back, and returns its path. Unlike a rename, a link never replaces a new
 * file of that name. If the link fails, the next run takes the file under its temporary name.
 */
async function restore(temporaryPath: string, path: string): Promise<string> {
  try {
    await link(temporaryPath, path);
    await unlink(temporaryPath);
    return path;
  } catch {
    return temporaryPath;
  }
}

function refusalOf(change: Promise<void>): Promise<Reason | undefined> {
  return change.then(
    () => undefined,
    (error: unknown) =>
      codeOf(error) === "ENOENT" ? CHANGED : { text: `the system refused (${causeOf(error)})` },
  );
}

function digestOf(path: string): Promise<string | undefined> {
  return sha256OfFile(path).catch(() => undefined);
}

/** Returns undefined for a path that leads through a link, which a task could have put there. */
async function plainFileAt(path: string): Promise<Stats | undefined> {
  const stats = await statsOf(path);
  try {
    return stats?.isFile() && realpathSync.native(path) === path ? stats : undefined;
  } catch {
    return undefined;
  }
}

async function statsOf(path: string): Promise<Stats | undefined> {
  await shareEventLoop();
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** `missing` means that a result may be the only copy of a file, as when the task has moved it there. */
export type SourceState = "unchanged" | "grown" | "missing";

/** What has become of the files that a run was given. */
export async function stateOf(files: readonly SpoolFile[]): Promise<SourceState> {
  let state: SourceState = "unchanged";
  for (const file of files) {
    const stats = await statsOf(file.path);
    if (stats && matches(stats, file)) continue;
    if (!stats || stats.size <= file.size) return "missing";
    state = "grown";
  }
  return state;
}
