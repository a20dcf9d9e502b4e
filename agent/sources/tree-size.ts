import { lstat, opendir } from "node:fs/promises";
import { join } from "node:path";

/** The bytes of a file, or of the first files below a directory. No link is followed. */
export async function sizeOfTree(
  root: string,
  entriesMax = Number.POSITIVE_INFINITY,
): Promise<number> {
  let bytes = 0;
  const paths = [root];
  for (const path of paths) {
    try {
      const found = await lstat(path);
      if (found.isFile()) bytes += found.size;
      if (!found.isDirectory() || paths.length > entriesMax) continue;
      for await (const { name } of await opendir(path))
        if (paths.push(join(path, name)) > entriesMax) break;
    } catch {
      // It has gone, or the task could not read it either.
    }
  }
  return bytes;
}
