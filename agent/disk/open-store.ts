import { rename, rm } from "node:fs/promises";
import { messageOf } from "../../core/base/errors.ts";
import { KiB } from "../../core/base/units.ts";
import { asDamage, openLevelStore, StoreDamaged } from "../../core/platform/level-store.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { isOutOfSpace, withReserve, withSpace } from "../../core/platform/reserved-store.ts";
import { retry } from "../../core/platform/retry.ts";
import { checkFormat, type Store } from "../../core/platform/store.ts";
import { FORMAT_VERSION } from "../store/layout.ts";
import type { DiskKeeper } from "./disk-keeper.ts";

const FULL_BACKOFF = { firstMs: 500, maxMs: 30_000 };
/** The buffers are small, because the store holds little and is mostly read at start-up. */
const BUFFERS = { cacheSize: 64 * KiB, writeBufferSize: 512 * KiB };

export interface OpenOptions extends Platform {
  disk: DiskKeeper;
  signal: AbortSignal;
  /** The prefix of the keys that each start reads. Damage to them would otherwise fail every start. */
  checkedPrefix: string;
  writeBufferSize?: number;
  isForeign?(store: Store): Promise<boolean>;
}

/**
 * Opens a store, or replaces it if it is damaged or `isForeign`. The node's key is outside the
 * store, so the node keeps its identity. The new incarnation tells the orchestrator of the loss.
 */
export async function openOrReplace(path: string, options: OpenOptions): Promise<Store> {
  const { logger, checkedPrefix, isForeign } = options;
  let store: Store | undefined;
  try {
    store = await openReservedStore(path, options);
    await store.list({ prefix: checkedPrefix }).catch((error: unknown) => {
      throw asDamage(path, error) ?? error;
    });
    if (!(await isForeign?.(store))) {
      await checkFormat(store, FORMAT_VERSION);
      return store;
    }
  } catch (error) {
    await store?.close();
    if (!(error instanceof StoreDamaged)) throw error;
    logger.error(
      { error: messageOf(error) },
      "The store is set aside, and the node goes on with a new one",
    );
  }
  await store?.close();
  const aside = `${path}.set-aside`;
  await rm(aside, { recursive: true, force: true });
  await rename(path, aside);
  return openReservedStore(path, options);
}

/**
 * Opens a store that uses the reserve when the disk is full. If the reserve is used up, opening
 * waits for free space, because nobody may be on site to restart the agent.
 */
async function openReservedStore(directory: string, options: OpenOptions): Promise<Store> {
  const { disk, signal, writeBufferSize = BUFFERS.writeBufferSize } = options;
  const freeSome = (): Promise<boolean> => disk.freeSome();
  const shouldRetry = (error: unknown): boolean => {
    if (!isOutOfSpace(error)) return false;
    options.logger.error({ error: messageOf(error) }, "The agent is waiting for free disk space");
    return true;
  };
  const store = await retry(options, { backoff: FULL_BACKOFF, signal, shouldRetry }, () =>
    withSpace(freeSome, () => openLevelStore(directory, { ...BUFFERS, writeBufferSize })),
  );
  return withReserve(store, freeSome);
}
