import { randomBytes } from "node:crypto";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { KiB } from "../base/units.ts";
import { diskSpaceAt } from "./disk-space.ts";
import { exists, sizeOf } from "./files.ts";

/** Many, since whatever has filled the disk may take each one that is given up. */
const SLICES = 16;

/** Enough for LevelDB to write out a full memory table, which it must do to open. */
export const RESERVE_BYTES = SLICES * 512 * KiB;

/** Files that only take up room, so that there is some to give to the store when the disk is full. */
export class Reserve {
  readonly #directory: string;
  readonly #paths: string[];
  readonly #sliceBytes: number;

  constructor(directory: string, bytes = RESERVE_BYTES) {
    this.#directory = directory;
    this.#paths = Array.from({ length: SLICES }, (_, index) => join(directory, String(index)));
    this.#sliceBytes = Math.floor(bytes / SLICES);
  }

  /** Frees one slice. Answers false if none is left. */
  async spend(): Promise<boolean> {
    for (const path of this.#paths) {
      if (!(await exists(path))) continue;
      await rm(path, { force: true });
      return true;
    }
    return false;
  }

  /** Writes only the slices that are missing, and only while that leaves room. Says if it is whole. */
  async refill(): Promise<boolean> {
    for (const path of this.#paths) {
      if ((await sizeOf(path)) === this.#sliceBytes) continue;
      await mkdir(this.#directory, { recursive: true });
      if ((await diskSpaceAt(this.#directory)).freeBytes < SLICES * this.#sliceBytes) return false;
      // Zeros would take no room on a file system that compresses.
      await writeFile(path, randomBytes(this.#sliceBytes));
    }
    return true;
  }
}
