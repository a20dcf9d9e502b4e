import { PART_FILES_MAX } from "./spool-files.ts";

const SUCCESSES_NEEDED_MAX = 63;

/**
 * The size limit of a part, learned from runs. A broken limit halves it. Successes double it again,
 * since the cause may be gone, and each failure raises the number of successes that this takes.
 */
export class PartSize {
  files = PART_FILES_MAX;
  bytes = Number.POSITIVE_INFINITY;
  #successes = 0;
  #successesNeeded = 0;

  /** The arguments describe the part that was too large. */
  halve(files: number, bytes: number): void {
    this.files = Math.ceil(files / 2);
    this.bytes = bytes / 2;
    this.#successes = 0;
    this.#successesNeeded = Math.min(2 * this.#successesNeeded + 1, SUCCESSES_NEEDED_MAX);
  }

  noteSuccess(): void {
    if (++this.#successes <= this.#successesNeeded) return;
    this.files = Math.min(2 * this.files, PART_FILES_MAX);
    this.bytes *= 2;
    this.#successes = 0;
  }
}
