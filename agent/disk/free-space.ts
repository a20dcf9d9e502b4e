import { MiB } from "../../core/base/units.ts";
import { diskSpaceAt } from "../../core/platform/disk-space.ts";

/** Below this, a node takes no new work and evicts from its cache. */
export const DISK_FREE_BYTES_MIN = 64 * MiB;

/** Returns infinity if the system reports nothing, so that no work is refused on a guess. */
export async function freeBytesAt(path: string): Promise<number> {
  return (await diskSpaceAt(path)).freeBytes;
}
