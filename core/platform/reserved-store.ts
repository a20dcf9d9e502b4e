import { mentionsFullDisk } from "../base/failure.ts";
import type { SnapshotStore } from "./store.ts";

/** Frees a little disk space. Returns false if there is nothing left to free. */
type FreeSome = () => Promise<boolean>;

/** LevelDB passes on the system's message, but not its error code. */
export function isOutOfSpace(error: unknown): boolean {
  return error instanceof Error && (mentionsFullDisk(error.message) || isOutOfSpace(error.cause));
}

/** Repeats an attempt that meets a full disk, for as long as more can be freed. */
export async function withSpace<T>(freeSome: FreeSome, attempt: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (!isOutOfSpace(error) || !(await freeSome())) throw error;
    }
  }
}

/** Wraps a store so that it frees space and retries whenever the disk is full. */
export function withReserve(store: SnapshotStore, freeSome: FreeSome): SnapshotStore {
  // Reads need space too: after a refused write they reopen the store, which writes.
  return {
    ...store,
    get: (key) => withSpace(freeSome, () => store.get(key)),
    list: (range) => withSpace(freeSome, () => store.list(range)),
    commit: (changes, how) => withSpace(freeSome, () => store.commit(changes, how)),
    reopen: () => withSpace(freeSome, async () => store.reopen?.()),
  };
}
