import { messageOf } from "../../core/base/errors.ts";
import { KiB } from "../../core/base/units.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { drawingOnReserve, lacksRoom, withSpace } from "../../core/platform/reserved-store.ts";
import { retry } from "../../core/platform/retry.ts";
import type { Store } from "../../core/platform/store.ts";
import type { DiskKeeper } from "./disk-keeper.ts";

const FULL_BACKOFF = { firstMs: 500, maxMs: 30_000 };
/** The store holds little, and is hardly read but at a start. */
const BUFFERS = { cacheSize: 64 * KiB, writeBufferSize: 512 * KiB };

/**
 * Opens the agent's store, which draws on the reserve whenever it meets a full disk. With none left
 * it waits for room, since nobody may be there to start the agent again.
 */
export async function openReservedStore(
  directory: string,
  disk: DiskKeeper,
  options: Platform & { signal: AbortSignal },
  writeBufferSize: number = BUFFERS.writeBufferSize,
): Promise<Store> {
  const freeSome = (): Promise<boolean> => disk.freeSome();
  const shouldRetry = (error: unknown): boolean => {
    if (!lacksRoom(error)) return false;
    options.logger.error({ error: messageOf(error) }, "The agent waits for room on its disk");
    return true;
  };
  const store = await retry(
    options,
    { backoff: FULL_BACKOFF, signal: options.signal, shouldRetry },
    () => withSpace(freeSome, () => openLevelStore(directory, { ...BUFFERS, writeBufferSize })),
  );
  return drawingOnReserve(store, freeSome);
}
