import { rename, rm } from "node:fs/promises";
import { messageOf } from "../../core/base/errors.ts";
import { asDamage, StoreDamaged } from "../../core/platform/level-store.ts";
import type { Logger } from "../../core/platform/logger.ts";
import { checkFormat, type Store } from "../../core/platform/store.ts";
import { FORMAT_VERSION } from "./layout.ts";

export interface OpenOptions {
  open(path: string): Promise<Store>;
  logger: Logger;
  /** The keys that are read at every start. Damage among them would otherwise stop each one. */
  checkedPrefix: string;
  isAnothers?(store: Store): Promise<boolean>;
}

/**
 * Opens one of the agent's stores, or a new one if that is damaged or `isAnothers`. The node's keys lie
 * outside, so it stays itself, and its new incarnation tells the orchestrator what it has forgotten.
 */
export async function openOrReplace(
  path: string,
  { open, logger, checkedPrefix, isAnothers }: OpenOptions,
): Promise<Store> {
  let store: Store | undefined;
  try {
    store = await open(path);
    await store.list({ prefix: checkedPrefix }).catch((error: unknown) => {
      throw asDamage(path, error) ?? error;
    });
    if (!(await isAnothers?.(store))) {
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
