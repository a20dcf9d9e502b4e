import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { DunlinError, messageOf } from "../../core/model/errors.ts";
import { unlessMissing } from "../../core/platform/files.ts";

/** Is there until every result is, and names the job, so that a second try can go on. */
const MARKER = ".dunlin-incomplete";

/** Where one job's results are saved. Each appears under its name only once it is whole. */
export class ResultDirectory {
  readonly #path: string;

  private constructor(path: string) {
    this.#path = path;
  }

  /** @throws unless it is empty, or holds a part of the same job's results. */
  static async claim(path: string, job: string): Promise<ResultDirectory> {
    try {
      await mkdir(path, { recursive: true });
      const isOurs = (await unlessMissing(readFile(join(path, MARKER), "utf8"))) === job;
      if (isOurs || (await readdir(path)).length === 0) {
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

  /** With no name, the result goes into the directory itself. */
  async save(name: string, fill: (directory: string) => Promise<void>): Promise<void> {
    if (name && existsSync(join(this.#path, name))) return;
    const partial = join(this.#path, `.partial-${name}`);
    const discard = (): Promise<void> => rm(partial, { recursive: true, force: true });
    await discard();
    try {
      await mkdir(partial);
      await fill(partial);
      if (name) await rename(partial, join(this.#path, name));
      else
        for (const each of await readdir(partial))
          await rename(join(partial, each), join(this.#path, each));
    } finally {
      await discard();
    }
  }

  release(): Promise<void> {
    return rm(join(this.#path, MARKER));
  }
}
