import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { DunlinError, messageOf } from "../../core/base/errors.ts";
import { syncPath, unlessMissing } from "../../core/platform/files.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { syncTree } from "../../core/platform/sync-tree.ts";

/** This file names the job until all results are saved, so that a second try can resume. */
const MARKER = ".dunlin-incomplete";

/** The directory for one job's results. Each result gets its name only once it is complete. */
export class ResultDirectory {
  readonly #path: string;

  private constructor(path: string) {
    this.#path = path;
  }

  /** @throws if the directory holds other files, unless the results' unique names can't overwrite them. */
  static async open(
    path: string,
    job: string,
    { areNamedUniquely = false } = {},
  ): Promise<ResultDirectory> {
    try {
      await mkdir(path, { recursive: true });
      const isOurs = (await unlessMissing(readFile(join(path, MARKER), "utf8"))) === job;
      if (isOurs || areNamedUniquely || (await readdir(path)).length === 0) {
        await writeFile(join(path, MARKER), job);
        return new ResultDirectory(path);
      }
    } catch (error) {
      throw new DunlinError(
        "BadRequest",
        `Can't save to ${path}: ${messageOf(error)}`,
        "Try another --output-dir.",
      );
    }
    throw new DunlinError(
      "ResourceInUse",
      `${path} is not empty`,
      "Choose another with --output-dir.",
    );
  }

  has(name: string): boolean {
    return name !== "" && existsSync(join(this.#path, name));
  }

  /** With no name, the result goes into the directory itself. */
  async save(name: string, fill: (directory: string) => Promise<void>): Promise<void> {
    if (this.has(name)) return;
    const target = join(this.#path, name);
    const partial = join(this.#path, `.partial-${sha256(name).slice(0, 16)}`);
    const discard = (): Promise<void> => rm(partial, { recursive: true, force: true });
    await discard();
    try {
      await mkdir(partial);
      await fill(partial);
      if (name) {
        await mkdir(dirname(target), { recursive: true });
        await rename(partial, target);
      } else
        for (const each of await readdir(partial))
          await rename(join(partial, each), join(target, each));
    } finally {
      await discard();
    }
  }

  /** Syncs a saved result to disk, so that it survives a power cut. */
  async sync(name: string): Promise<void> {
    const target = join(this.#path, name);
    await syncTree(target);
    for (const path of new Set([target, dirname(target), this.#path])) await syncPath(path);
  }

  finish(): Promise<void> {
    return rm(join(this.#path, MARKER));
  }
}
