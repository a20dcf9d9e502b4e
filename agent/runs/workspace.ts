import { mkdirSync } from "node:fs";
import { readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { codeOf } from "../../core/model/errors.ts";
import { Cleanup, type Closable } from "../../core/platform/cleanup.ts";

/** Half of Linux's PATH_MAX. */
const PATH_LENGTH_SAFE = 2048;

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
  for (;;) {
    try {
      return await rm(root, { recursive: true, force: true });
    } catch (error) {
      if (codeOf(error) !== "ENAMETOOLONG" || !(await hoistDeepDirectories(root, root)))
        throw error;
    }
  }
}

/** Answers whether it moved any. */
async function hoistDeepDirectories(root: string, directory: string): Promise<boolean> {
  if (Buffer.byteLength(directory) > root.length + PATH_LENGTH_SAFE) {
    await rename(directory, join(root, crypto.randomUUID()));
    return true;
  }
  let hasMoved = false;
  for (const entry of await readdir(directory, { withFileTypes: true })) {
    if (entry.isDirectory() && (await hoistDeepDirectories(root, join(directory, entry.name))))
      hasMoved = true;
  }
  return hasMoved;
}
