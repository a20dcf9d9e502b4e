import { accessSync, constants, lstatSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { codeOf } from "../../core/base/errors.ts";
import { shareEventLoop } from "../../core/platform/time-slices.ts";

/** A part has at most this many files, since one record lists all that a run deletes. */
export const PART_FILES_MAX = 10_000;

/** This character replaces the bytes of a name that are not UTF-8. */
const REPLACEMENT_CHARACTER = "\uFFFD";

export interface SpoolFile {
  path: string;
  size: number;
  mtimeMs: number;
}

/** The names that lead from a spool's root to a file, after the root itself. */
export type Position = readonly string[];

export interface SpoolEntry extends SpoolFile {
  position: Position;
  isReadable: boolean;
}

/**
 * The files below the roots in the order of their positions, starting after the one given. No link is
 * followed. A directory that can't be read comes as one entry that is not readable.
 */
export async function* spoolFiles(
  roots: readonly string[],
  after: Position = [],
): AsyncGenerator<SpoolEntry> {
  for (const root of roots.toSorted()) yield* filesAt(root, [root], after);
}

export function comesAfter(position: Position, other: Position): boolean {
  const index = position.findIndex((name, at) => name !== other[at]);
  return index >= 0 && (position[index] ?? "") > (other[index] ?? "");
}

async function* filesAt(
  path: string,
  position: Position,
  after: Position,
): AsyncGenerator<SpoolEntry> {
  const isAhead = comesAfter(position, after);
  if (!isAhead && position.some((name, index) => name !== after[index])) return;
  let names: string[] = [];
  await shareEventLoop();
  try {
    const stats = lstatSync(path);
    if (stats.isDirectory()) names = (await readdir(path)).sort();
    else if (stats.isFile() && isAhead) {
      accessSync(path, constants.R_OK);
      yield { path, position, size: stats.size, mtimeMs: stats.mtimeMs, isReadable: true };
    }
  } catch (error) {
    const isGone = codeOf(error) === "ENOENT" && !path.includes(REPLACEMENT_CHARACTER);
    if (isAhead && !isGone) yield { path, position, size: 0, mtimeMs: 0, isReadable: false };
  }
  for (const name of names) yield* filesAt(join(path, name), [...position, name], after);
}
