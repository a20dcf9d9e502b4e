import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../core/model/errors.ts";
import { asDamage, StoreDamaged } from "../../core/platform/level-store.ts";
import type { Logger } from "../../core/platform/logger.ts";
import { checkFormat, type Store } from "../../core/platform/store.ts";
import { FORMAT_VERSION, STORE_DIRECTORY } from "./layout.ts";

/**
 * Opens the agent's store, or a new one if that is damaged or `isAnothers`. The keys lie outside it,
 * so the node stays itself, and its new incarnation tells the orchestrator what it has forgotten.
 */
export async function openAgentStore(
  directory: string,
  {
    open,
    logger,
    isAnothers,
  }: {
    open(path: string): Promise<Store>;
    logger: Logger;
    isAnothers(store: Store): Promise<boolean>;
  },
): Promise<Store> {
  const path = join(directory, STORE_DIRECTORY);
  let store: Store | undefined;
  try {
    store = await open(path);
    // It is small, and damage that shows only later would stop the agent at every start.
    await store.list({ prefix: "" }).catch((error: unknown) => {
      throw asDamage(path, error) ?? error;
    });
    if (!(await isAnothers(store))) {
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
