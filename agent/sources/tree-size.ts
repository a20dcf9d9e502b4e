import { lstat, opendir, readdir } from "node:fs/promises";
import { childPath } from "../../core/platform/tree-names.ts";

/** The bytes of a file, or of the first files below a directory. No link is followed. */
export async function sizeOfTree(root: string, entriesMax?: number): Promise<number> {
  let bytes = 0;
  const paths: (string | Buffer)[] = [root];
  for (const path of paths) {
    try {
      const found = await lstat(path);
      if (found.isFile()) bytes += found.size;
      if (!found.isDirectory()) continue;
      // A full count reads names as bytes, or a task could hide files from its disk limit.
      // A partial count must not list the whole of a large directory.
      if (entriesMax === undefined)
        for (const name of await readdir(path, "buffer")) paths.push(childPath(path, name));
      else if (paths.length <= entriesMax)
        for await (const { name } of await opendir(path))
          if (paths.push(`${path}/${name}`) > entriesMax) break;
    } catch {
      // The entry was deleted, or the task could not read it either.
    }
  }
  return bytes;
}
