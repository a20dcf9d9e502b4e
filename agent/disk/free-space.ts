import { statfs } from "node:fs/promises";
import { MiB } from "../../core/model/resources.ts";

/** With less than this, a node takes no new work, and its cache gives way. */
export const DISK_FREE_BYTES_MIN = 64 * MiB;

/** A disk that is out of inodes is as full as one that is out of blocks. */
const FREE_INODES_MIN = 32;

/** Infinite if the system won't say, so that nothing is refused on a guess. */
export async function freeBytesAt(path: string): Promise<number> {
  const disk = await statfs(path).catch(() => undefined);
  if (!disk || disk.blocks === 0) return Number.POSITIVE_INFINITY;
  return disk.files > 0 && disk.ffree < FREE_INODES_MIN ? 0 : disk.bavail * disk.bsize;
}
