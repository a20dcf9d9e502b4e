import { join } from "node:path";
import { MiB } from "../../core/base/units.ts";
import { exists } from "../../core/platform/files.ts";
import type { Store } from "../../core/platform/store.ts";
import { QUEUES_DIRECTORY, queueKeys } from "../store/layout.ts";
import { DISK_FREE_BYTES_MIN, freeBytesAt } from "./free-space.ts";
import { type OpenOptions, openOrReplace } from "./open-store.ts";

/** Most messages are deleted while they are still in this buffer, and so are written only once. */
const WRITE_BUFFER_BYTES = 2 * MiB;

/** Where a node keeps its jobs' message queues. */
export interface QueueDisk {
  /** Whether an earlier process has made the store. */
  exists: boolean;
  open(): Promise<Store>;
  /** The disk budget for all jobs together. */
  budgetBytes: number;
  /** How much more the disk can take before it runs low. */
  spareBytes(): Promise<number>;
}

/** The queues have a store of their own, since the agent reads all of its main one at each start. */
export async function queueDiskIn(
  directory: string,
  budgetBytes: number,
  options: Omit<OpenOptions, "checkedPrefix">,
): Promise<QueueDisk> {
  const path = join(directory, QUEUES_DIRECTORY);
  const own = { checkedPrefix: queueKeys.record(), writeBufferSize: WRITE_BUFFER_BYTES };
  return {
    exists: await exists(path),
    budgetBytes,
    // The queues stop before the cache's limit, so that the node can still take a new version.
    spareBytes: async () => (await freeBytesAt(directory)) - 1.5 * DISK_FREE_BYTES_MIN,
    open: () => openOrReplace(path, { ...options, ...own }),
  };
}
