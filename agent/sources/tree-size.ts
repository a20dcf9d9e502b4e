import { lstat, opendir } from "node:fs/promises";
import { join } from "node:path";

/** The figure is only reported, so a large tree must not hold its task up. */
const ENTRIES_COUNTED_MAX = 2000;

/** The bytes of a file, or of the first files below a directory. No link is followed. */
export async function sizeOfTree(root: string): Promise<number> {
  let bytes = 0;
  const paths = [root];
  for (const path of paths) {
    try {
      const found = await lstat(path);
      if (found.isFile()) bytes += found.size;
      if (!found.isDirectory() || paths.length > ENTRIES_COUNTED_MAX) continue;
      for await (const { name } of await opendir(path))
        if (paths.push(join(path, name)) > ENTRIES_COUNTED_MAX) break;
    } catch {
      // It has gone, or the task could not read it either.
    }
  }
  return bytes;
}
