import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

// The source and its build lie at different depths.
function findRoot(directory: string): string {
  const isRoot = existsSync(join(directory, "package.json")) || dirname(directory) === directory;
  return isRoot ? directory : findRoot(dirname(directory));
}

export const PACKAGE_ROOT: string = findRoot(dirname(fileURLToPath(import.meta.url)));

const manifest = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8")) as {
  version: string;
  bundledRuntime?: string;
};

export const VERSION: string = manifest.version;

/** In an agent's bundle, the digest of the part that holds its Node. */
export const BUNDLED_RUNTIME: string | undefined = manifest.bundledRuntime;
