import { messageOf } from "../../core/base/errors.ts";
import { KiB } from "../../core/base/units.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { isOutOfSpace, withReserve, withSpace } from "../../core/platform/reserved-store.ts";
import { retry } from "../../core/platform/retry.ts";
import type { Store } from "../../core/platform/store.ts";
import type { DiskKeeper } from "./disk-keeper.ts";

const FULL_BACKOFF = { firstMs: 500, maxMs: 30_000 };
/** The buffers are small, because the store holds little and is mostly read at start-up. */
const BUFFERS = { cacheSize: 64 * KiB, writeBufferSize: 512 * KiB };

/**
 * Opens a store that uses the reserve when the disk is full. If the reserve is used up, opening
 * waits for free space, because nobody may be on site to restart the agent.
 */
export async function openReservedStore(
  directory: string,
  disk: DiskKeeper,
  options: Platform & { signal: AbortSignal },
  writeBufferSize: number = BUFFERS.writeBufferSize,
): Promise<Store> {
  const freeSome = (): Promise<boolean> => disk.freeSome();
  const shouldRetry = (error: unknown): boolean => {
    if (!isOutOfSpace(error)) return false;
    options.logger.error({ error: messageOf(error) }, "The agent is waiting for free disk space");
    return true;
  };
  const store = await retry(
    options,
    { backoff: FULL_BACKOFF, signal: options.signal, shouldRetry },
    () => withSpace(freeSome, () => openLevelStore(directory, { ...BUFFERS, writeBufferSize })),
  );
  return withReserve(store, freeSome);
}
