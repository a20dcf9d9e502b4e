import { mkdirSync } from "node:fs";
import { readdir, rename, rmdir, unlink } from "node:fs/promises";
import { join } from "node:path";
import { Cleanup, type Closable } from "../../core/platform/cleanup.ts";

/** With one more name and the root, this is still within every system's limit on a path. */
const NESTED_PATH_BYTES_MAX = 400;

/** A run's own directory. It is made on first use, so a small job writes nothing to the card. */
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

  /** Where a file of this name goes. */
  pathOf(name: string): string {
    if (!this.#exists) mkdirSync(this.root, { recursive: true });
    this.#exists = true;
    return join(this.root, name);
  }

  newDirectory(): string {
    const path = this.pathOf(String(++this.#directories));
    mkdirSync(path);
    return path;
  }

  /** Removes all but that file. What can't be removed now goes with the workspace. */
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

/** Removes a tree, even one that a guest has nested deeper than a path can name. */
export async function removeTree(root: string): Promise<void> {
  const hoisted: string[] = [];
  const empty = async (directory: string): Promise<void> => {
    for (const entry of await readdir(directory, { withFileTypes: true })) {
      const path = join(directory, entry.name);
      if (!entry.isDirectory()) await unlink(path);
      else if (Buffer.byteLength(path) - root.length < NESTED_PATH_BYTES_MAX) await remove(path);
      else {
        const shallow = join(root, crypto.randomUUID());
        await rename(path, shallow);
        hoisted.push(shallow);
      }
    }
  };
  const remove = async (directory: string): Promise<void> => {
    await empty(directory);
    await rmdir(directory);
  };
  await empty(root);
  for (let next = hoisted.pop(); next; next = hoisted.pop()) await remove(next);
  await rmdir(root);
}
