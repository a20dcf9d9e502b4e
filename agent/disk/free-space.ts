import { MiB } from "../../core/base/units.ts";
import { diskSpaceAt } from "../../core/platform/disk-space.ts";

/** With less than this, a node takes no new work, and its cache gives way. */
export const DISK_FREE_BYTES_MIN = 64 * MiB;

/** Infinite if the system won't say, so that nothing is refused on a guess. */
export async function freeBytesAt(path: string): Promise<number> {
  return (await diskSpaceAt(path)).freeBytes;
}
