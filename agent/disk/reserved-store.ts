import { messageOf } from "../../core/model/errors.ts";
import { tellsOfFullDisk } from "../../core/model/failure.ts";
import { KiB } from "../../core/model/resources.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { retry } from "../../core/platform/retry.ts";
import type { Range, Store } from "../../core/platform/store.ts";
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
): Promise<Store> {
  async function withRoom<T>(attempt: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        if (!lacksRoom(error) || !(await disk.freeSome())) throw error;
      }
    }
  }
  const shouldRetry = (error: unknown): boolean => {
    if (!lacksRoom(error)) return false;
    options.logger.error({ error: messageOf(error) }, "The agent waits for room on its disk");
    return true;
  };
  const store = await retry(
    options,
    { backoff: FULL_BACKOFF, signal: options.signal, shouldRetry },
    () => withRoom(() => openLevelStore(directory, BUFFERS)),
  );
  // Reads too: after a refused write they open the store again, which writes.
  return {
    get: <T>(key: string) => withRoom(() => store.get<T>(key)),
    list: <T>(range: Range) => withRoom(() => store.list<T>(range)),
    commit: (changes, how) => withRoom(() => store.commit(changes, how)),
    close: () => store.close(),
  };
}

/** LevelDB passes on the system's words, but not its code. */
function lacksRoom(error: unknown): boolean {
  return error instanceof Error && (tellsOfFullDisk(error.message) || lacksRoom(error.cause));
}
