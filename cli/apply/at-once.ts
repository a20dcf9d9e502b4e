import { forEachConcurrently } from "../../core/platform/promises.ts";

const AT_ONCE = 16;

/** Each item mostly waits, for a disk or for the orchestrator, so several are worked on at once. */
export function forEachAtOnce<Item>(
  items: Item[],
  work: (item: Item) => Promise<void>,
): Promise<void> {
  return forEachConcurrently(items, AT_ONCE, new AbortController().signal, work);
}
