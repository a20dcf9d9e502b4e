import { readdir, realpath, stat } from "node:fs/promises";
import { join } from "node:path";
import { DunlinError } from "../../core/base/errors.ts";
import { readError } from "../input/user-files.ts";

const DEFINITION_NAME = /\.(ya?ml|json)$/i;
/** A mistyped path such as `/` is refused quickly. */
const ENTRIES_MAX = 100_000;

export interface FoundFile {
  path: string;
  /** The path without links, by which a file that is reached twice is known. */
  realPath: string;
  /** The folder that the user named, unless the user named the file itself. */
  folder?: string;
}

/** The named files, and the YAML and JSON files in the named folders and below them, in name order. */
export async function findFiles(paths: string[]): Promise<FoundFile[]> {
  const found: FoundFile[] = [];
  for (const path of paths) {
    if (path === "-") found.push({ path, realPath: path });
    else if ((await reading(path, stat)).isDirectory()) found.push(...(await filesIn(path)));
    else found.push({ path, realPath: await realpath(path).catch(() => path) });
  }
  return found;
}

async function filesIn(folder: string): Promise<FoundFile[]> {
  const found: FoundFile[] = [];
  const visited = new Set<string>();
  let count = 0;
  const visit = async (directory: string): Promise<void> => {
    const real = await reading(directory, realPathOf);
    if (visited.has(real)) return;
    visited.add(real);
    const entries = await reading(directory, (path) => readdir(path, { withFileTypes: true }));
    count += entries.length;
    if (count > ENTRIES_MAX)
      throw new DunlinError(
        "TooLarge",
        `${folder} holds more than ${ENTRIES_MAX} files and folders`,
        "Name the folder that has the jobs.",
      );
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
      const path = join(directory, entry.name);
      const isLink = entry.isSymbolicLink();
      // A broken link may have led to a folder of jobs, which must not pass for deleted.
      const target = isLink ? await reading(path, stat) : entry;
      if (target.isDirectory()) await visit(path);
      else if (target.isFile() && DEFINITION_NAME.test(entry.name))
        found.push({
          path,
          realPath: isLink ? await reading(path, realPathOf) : join(real, entry.name),
          folder,
        });
    }
  };
  await visit(folder);
  return found;
}

function realPathOf(path: string): Promise<string> {
  return realpath(path);
}

function reading<T>(path: string, read: (path: string) => Promise<T>): Promise<T> {
  return read(path).catch((error: unknown) => {
    throw readError(path, error, "Check the path. Nothing was changed.");
  });
}
