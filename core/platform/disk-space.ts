import { type StatsFs, statfsSync } from "node:fs";
import { statfs } from "node:fs/promises";

/** A disk that is out of inodes is as full as one that is out of blocks. */
const FREE_INODES_MIN = 32;

export interface DiskSpace {
  totalBytes: number;
  freeBytes: number;
}

/** Both figures are infinite if the system reports none, so that nothing is refused on a guess. */
export async function diskSpaceAt(path: string): Promise<DiskSpace> {
  return spaceOf(await statfs(path).catch(() => undefined));
}

/** The synchronous form of {@link diskSpaceAt}. */
export function diskSpaceNow(path: string): DiskSpace {
  try {
    return spaceOf(statfsSync(path));
  } catch {
    return spaceOf(undefined);
  }
}

function spaceOf(disk: StatsFs | undefined): DiskSpace {
  if (!disk || disk.blocks === 0)
    return { totalBytes: Number.POSITIVE_INFINITY, freeBytes: Number.POSITIVE_INFINITY };
  const lacksInodes = disk.files > 0 && disk.ffree < FREE_INODES_MIN;
  return {
    totalBytes: disk.blocks * disk.bsize,
    freeBytes: lacksInodes ? 0 : disk.bavail * disk.bsize,
  };
}
