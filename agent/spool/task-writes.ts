import { randomUUID } from "node:crypto";
import { constants, copyFile, lstat, mkdir, realpath, rename, rm } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { unlessMissing } from "../../core/platform/files.ts";
import { type SpoolFile, spoolFiles } from "./spool-files.ts";

/** A copy's time is set from a `Date`, which has no fractions of a millisecond. */
const TIME_PRECISION_MS = 1;

/**
 * Copies the files that a task has added or rewritten in a part's directory to the spool itself, as if
 * the task had been given the spool. A file that someone else has changed or removed there is left alone.
 */
export async function keepTaskWrites(
  directory: string,
  root: string,
  given: readonly SpoolFile[],
): Promise<void> {
  const originals = new Map(given.map((file) => [file.path, file]));
  for await (const file of spoolFiles([directory])) {
    const target = join(root, relative(directory, file.path));
    const original = originals.get(target);
    if (!file.isReadable || isSame(file, original)) continue;
    const present = await unlessMissing(lstat(target));
    // A change to a hard link has reached the spool already.
    if (present ? !isSame(present, original) : original) continue;
    if (!(await makeDirectory(dirname(target), root))) continue;
    const copy = join(dirname(target), `dunlin-${randomUUID()}.tmp`);
    try {
      await copyFile(file.path, copy, constants.COPYFILE_EXCL);
      await rename(copy, target);
    } finally {
      await rm(copy, { force: true });
    }
  }
}

function isSame({ size, mtimeMs }: Omit<SpoolFile, "path">, other: SpoolFile | undefined): boolean {
  return size === other?.size && Math.abs(mtimeMs - other.mtimeMs) <= TIME_PRECISION_MS;
}

/** Returns false for a path that leads through a link, which could lead out of the spool. */
async function makeDirectory(path: string, root: string): Promise<boolean> {
  if (path === root) return true;
  if (!(await makeDirectory(dirname(path), root))) return false;
  if (!(await unlessMissing(lstat(path)))) await mkdir(path);
  return (await realpath(path)) === path;
}
