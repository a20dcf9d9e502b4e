import { lstat, opendir } from "node:fs/promises";
import { childPath } from "../../core/platform/tree-names.ts";

/** The bytes of a file, or of the first files below a directory. No link is followed. */
export async function sizeOfTree(
  root: string,
  entriesMax = Number.POSITIVE_INFINITY,
): Promise<number> {
  let bytes = 0;
  const paths: (string | Buffer)[] = [root];
  for (const path of paths) {
    try {
      const found = await lstat(path);
      if (found.isFile()) bytes += found.size;
      if (!found.isDirectory() || paths.length > entriesMax) continue;
      // By bytes, or a task could hide files from its disk limit under names that are not UTF-8.
      for await (const { name } of await opendir(path, { encoding: "latin1" }))
        if (paths.push(childPath(path, Buffer.from(name, "latin1"))) > entriesMax) break;
    } catch {
      // It has gone, or the task could not read it either.
    }
  }
  return bytes;
}
