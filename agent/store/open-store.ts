import { rename, rm } from "node:fs/promises";
import { messageOf } from "../../core/base/errors.ts";
import { asDamage, StoreDamaged } from "../../core/platform/level-store.ts";
import type { Logger } from "../../core/platform/logger.ts";
import { checkFormat, type Store } from "../../core/platform/store.ts";
import { FORMAT_VERSION } from "./layout.ts";

export interface OpenOptions {
  open(path: string): Promise<Store>;
  logger: Logger;
  /** The prefix of the keys that each start reads. Damage to them would otherwise fail every start. */
  checkedPrefix: string;
  isForeign?(store: Store): Promise<boolean>;
}

/**
 * Opens a store, or replaces it if it is damaged or `isForeign`. The node's key is outside the
 * store, so the node keeps its identity. The new incarnation tells the orchestrator of the loss.
 */
export async function openOrReplace(
  path: string,
  { open, logger, checkedPrefix, isForeign }: OpenOptions,
): Promise<Store> {
  let store: Store | undefined;
  try {
    store = await open(path);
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
  return open(path);
}
