import { chmodSync, mkdirSync } from "node:fs";
import { readdir, rename, rm, unlink } from "node:fs/promises";
import { join } from "node:path";
import { codeOf } from "../../core/base/errors.ts";
import { Cleanup, type Closable } from "../../core/platform/cleanup.ts";
import { childPath } from "../../core/platform/tree-names.ts";

/** This length, plus the root and one more name, is within every system's limit on a path. */
const NESTED_PATH_BYTES_MAX = 400;

/** A run's own directory. It is created on first use, so a small job writes nothing to disk. */
export class Workspace {
  readonly root: string;
  readonly #held = new Cleanup();
  #directories = 0;
  #exists = false;

  constructor(root: string) {
    this.root = root;
  }

  get exists(): boolean {
    return this.#exists;
  }

  /** Returns the path for a file of this name, and creates the workspace if needed. */
  pathOf(name: string): string {
    if (!this.#exists) mkdirSync(this.root, { recursive: true });
    this.#exists = true;
    return join(this.root, name);
  }

  newDirectory(): string {
    const path = this.pathOf(String(++this.#directories));
    mkdirSync(path);
    // A container may run as any user. The data directory keeps the node's own users out.
    chmodSync(path, 0o755);
    return path;
  }

  /** Removes everything except `keptPath`. What can't be removed now is removed with the workspace. */
  async clear(keptPath: string): Promise<void> {
    for (const entry of await readdir(this.root, { withFileTypes: true }).catch(() => [])) {
      const path = join(this.root, entry.name);
      if (path !== keptPath)
        await (entry.isDirectory() ? removeTree : unlink)(path).catch(() => {});
    }
  }

  /** Closes the resource when the run is over. */
  hold(resource: Closable): void {
    this.#held.add(resource);
  }

  release(): Promise<void> {
    return this.#held.close();
  }
}

/** Removes a tree, even one that a guest has nested beyond the limit on a path's length. */
export async function removeTree(root: string): Promise<void> {
  const directories: (string | Buffer)[] = [root];
  for (let directory = directories.pop(); directory; directory = directories.pop()) {
    for (const name of await readdir(directory, "buffer")) {
      let path: string | Buffer = childPath(directory, name);
      // Deno can't unlink a name that is not UTF-8, but the recursive `rm` below removes it.
      const remains = await unlink(path).then(
        () => false,
        (error: unknown) => codeOf(error) !== "ENOENT",
      );
      if (!remains) continue;
      if (path.length - root.length >= NESTED_PATH_BYTES_MAX) {
        const shallow = join(root, crypto.randomUUID());
        await rename(path, shallow);
        path = shallow;
      }
      directories.push(path);
    }
  }
  await rm(root, { recursive: true });
}
