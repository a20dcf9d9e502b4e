import { randomBytes } from "node:crypto";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { KiB } from "../base/units.ts";
import { diskSpaceAt } from "./disk-space.ts";
import { exists, sizeOf } from "./files.ts";

/** There are many slices, since whatever filled the disk may take each one that is freed. */
const SLICES = 16;

/** Enough for LevelDB to write out a full memory table, which it must do to open. */
export const RESERVE_BYTES = SLICES * 512 * KiB;

/** Ballast files, which are deleted to give the store space when the disk is full. */
export class Reserve {
  readonly #directory: string;
  readonly #paths: string[];
  readonly #sliceBytes: number;

  constructor(directory: string, bytes = RESERVE_BYTES) {
    this.#directory = directory;
    this.#paths = Array.from({ length: SLICES }, (_, index) => join(directory, String(index)));
    this.#sliceBytes = Math.floor(bytes / SLICES);
  }

  /** Frees one slice. Returns false if none is left. */
  async freeSlice(): Promise<boolean> {
    for (const path of this.#paths) {
      if (!(await exists(path))) continue;
      await rm(path, { force: true });
      return true;
    }
    return false;
  }

  /** Writes the missing slices, while that leaves space free. Returns whether the reserve is complete. */
  async refill(): Promise<boolean> {
    for (const path of this.#paths) {
      if ((await sizeOf(path)) === this.#sliceBytes) continue;
      await mkdir(this.#directory, { recursive: true });
      if ((await diskSpaceAt(this.#directory)).freeBytes < SLICES * this.#sliceBytes) return false;
      // Zeros would take no space on a file system that compresses.
      await writeFile(path, randomBytes(this.#sliceBytes));
    }
    return true;
  }
}
