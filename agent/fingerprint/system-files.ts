import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { KiB } from "../../core/base/units.ts";

/** Reads /proc, /sys and /dev. A missing file is not an error, because most machines lack many. */
export class SystemFiles {
  readonly #root: string;

  constructor(root = "/") {
    this.#root = root;
  }

  async text(path: string): Promise<string | undefined> {
    const content = await readFile(join(this.#root, path), "utf8").catch(() => undefined);
    // The device tree ends and separates its strings with NUL.
    return content?.replaceAll("\0", " ").trim();
  }

  async number(path: string): Promise<number | undefined> {
    const number = Number((await this.text(path)) || Number.NaN);
    return Number.isFinite(number) ? number : undefined;
  }

  /** The paths in a directory whose names match, in natural order. */
  async list(directory: string, pattern = /./): Promise<string[]> {
    const names = await readdir(join(this.#root, directory)).catch(() => []);
    return names
      .filter((name) => pattern.test(name))
      .sort((a, b) => a.length - b.length || (a < b ? -1 : 1))
      .map((name) => `${directory}/${name}`);
  }
}

/** The device's memory. Both figures are NaN if the system does not report them. */
export async function readSystemMemory(
  files: SystemFiles,
): Promise<{ totalBytes: number; availableBytes: number }> {
  const meminfo = (await files.text("/proc/meminfo")) ?? "";
  const bytesOf = (name: string): number =>
    KiB * Number(new RegExp(`^${name}: +(\\d+)`, "m").exec(meminfo)?.[1]);
  return { totalBytes: bytesOf("MemTotal"), availableBytes: bytesOf("MemAvailable") };
}
