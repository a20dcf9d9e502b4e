import { syncPath } from "./files.ts";
import { forEachConcurrently } from "./promises.ts";
import { treeEntries } from "./tree-entries.ts";

/** A file system commits the syncs that wait together as one. The thread pool runs four. */
const SYNCS_AT_ONCE = 4;

/** Flushes everything below a directory to the disk. Returns the bytes of its files. */
export async function syncTree(
  root: string,
  signal: AbortSignal = new AbortController().signal,
): Promise<number> {
  let bytes = 0;
  await forEachConcurrently(treeEntries(root, ""), SYNCS_AT_ONCE, signal, async (entry) => {
    bytes += entry.content?.size ?? 0;
    if (!entry.linkTarget) await syncPath(entry.path);
  });
  return bytes;
}
