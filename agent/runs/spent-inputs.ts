import type { Stats } from "node:fs";
import { lstat, realpath, unlink } from "node:fs/promises";
import { join } from "node:path";
import { isLocal, type Task } from "../../core/model/task.ts";
import { treeEntries } from "../../core/platform/archive.ts";
import { sha256OfFile } from "../../core/platform/files.ts";
import type { Mount } from "../engines/engine.ts";
import type { ResultDirectory } from "./mounts.ts";

/** They go into one record. Any others are published again by the next run. */
const FILES_MAX = 10_000;

/** A file on the node as a run left it, and the digest of its namesake in a result. */
export interface SpentInput {
  path: string;
  size: number;
  mtimeMs: number;
  sha256: string;
}

/** The files in inputs with `DeleteOncePublished` that a result has at the same path and size. */
export async function findSpentInputs(
  { InputSources }: Task,
  mounts: Mount[],
  results: ResultDirectory[],
): Promise<SpentInput[]> {
  const spent: SpentInput[] = [];
  for (const { Source, Target } of InputSources) {
    const root = mounts.find(({ guestPath }) => guestPath === Target)?.hostPath;
    if (root === undefined || !isLocal(Source) || !Source.Params.DeleteOncePublished) continue;
    for (const { hostPath } of results) {
      for await (const { name, content } of treeEntries(hostPath, "")) {
        if (spent.length === FILES_MAX) return spent;
        if (content?.path === undefined) continue;
        const path = join(root, name);
        const original = await plainFileAt(path);
        if (original?.size !== content.size) continue;
        const sha256 = await digestOf(content.path);
        if (sha256) spent.push({ path, size: original.size, mtimeMs: original.mtimeMs, sha256 });
      }
    }
  }
  return spent;
}

/**
 * One that has changed since stays, for the next run. Days may have passed, and `cp -p` or a card
 * with coarse times can hide a change, so only the content is proof.
 */
export async function deleteSpentInputs(spent: SpentInput[]): Promise<void> {
  for (const { path, size, mtimeMs, sha256 } of spent) {
    const before = await plainFileAt(path);
    if (before?.size !== size || before.mtimeMs !== mtimeMs) continue;
    if ((await digestOf(path)) !== sha256) continue;
    // A large file takes long enough to read for a writer to come between.
    const after = await plainFileAt(path);
    if (after?.ino === before.ino && after.size === size && after.ctimeMs === before.ctimeMs)
      await unlink(path).catch(() => {});
  }
}

function digestOf(path: string): Promise<string | undefined> {
  return sha256OfFile(path).catch(() => undefined);
}

/** Nothing for a path that leads through a link, which a task could have put there. */
async function plainFileAt(path: string): Promise<Stats | undefined> {
  try {
    const stats = await lstat(path);
    return stats.isFile() && (await realpath(path)) === path ? stats : undefined;
  } catch {
    return undefined;
  }
}
