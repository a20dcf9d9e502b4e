import { type BigIntStats, lstatSync, statSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { codeOf } from "../../core/base/errors.ts";

const CALLS_PER_TURN = 500;

export interface FileStats {
  /** The device and the inode's number, which a later file may reuse. */
  inode: string;
  size: number;
  mtimeMs: number;
}

export function statsFrom({ dev, ino, size, mtimeMs }: BigIntStats): FileStats {
  return { inode: `${dev}:${ino}`, size: Number(size), mtimeMs: Number(mtimeMs) };
}

/** A text that changes when the file is written. */
export function stampOf({ size, mtimeMs }: Omit<FileStats, "inode">): string {
  return `${size}:${mtimeMs}`;
}

/**
 * Returns undefined unless the path is a regular file. The call is synchronous, since the thread pool
 * costs many times as much.
 */
export function statsAt(path: string, { followsLinks = true } = {}): FileStats | undefined {
  try {
    const stats = (followsLinks ? statSync : lstatSync)(path, {
      bigint: true,
      throwIfNoEntry: false,
    });
    return stats?.isFile() ? statsFrom(stats) : undefined;
  } catch (error) {
    if (codeOf(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

/** Does synchronous work for many items, and lets the rest of the agent run in between. */
export async function forEachInTurns<T>(
  items: Iterable<T>,
  work: (item: T) => void,
): Promise<void> {
  let calls = 0;
  for (const item of items) {
    work(item);
    if (++calls % CALLS_PER_TURN === 0) await setImmediate();
  }
}
