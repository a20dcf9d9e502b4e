import { KiB } from "../base/units.ts";
import { forEachConcurrently } from "./promises.ts";
import { Semaphore } from "./turns.ts";

/** A small file's transfer is mostly one round trip, and even many of them leave a slow link free. */
const SMALL = { bytesMax: 32 * KiB, atOnce: 16 };

/** Transfers files in their order: many small ones at a time, but only `largeAtOnce` large ones. */
export function transferEach<File extends { size: number }>(
  files: Iterable<File> | AsyncIterable<File>,
  largeAtOnce: number,
  signal: AbortSignal,
  transfer: (file: File, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const turns = new Semaphore(largeAtOnce);
  return forEachConcurrently(files, SMALL.atOnce, signal, async (file, stop) => {
    if (file.size > SMALL.bytesMax) return turns.take(stop, () => transfer(file, stop));
    // A small file waits for its turn too, which keeps the order, but it does not hold the turn.
    await turns.take(stop, async () => {});
    await transfer(file, stop);
  });
}
