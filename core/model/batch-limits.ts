import { DunlinError } from "../base/errors.ts";
import { formatBytes, KiB, MiB } from "../base/units.ts";

/** The limits on a request that submits many jobs. They bound how long it takes to read. */

export const BATCH_JOBS_MAX = 10_000;
export const BATCH_BYTES_MAX = 8 * MiB;
export const BATCH_JOB_LENGTH_MAX = 256 * KiB;

export function checkBatchCount(count: number): void {
  if (count <= BATCH_JOBS_MAX) return;
  throw new DunlinError(
    "TooLarge",
    `The batch has more than ${BATCH_JOBS_MAX} jobs`,
    "Nothing was submitted. Send them in several batches.",
  );
}

export function batchTooLarge(): DunlinError {
  return new DunlinError(
    "TooLarge",
    `The batch, with its files, is larger than ${formatBytes(BATCH_BYTES_MAX)}`,
    "Nothing was submitted. Send a file that the jobs share once, upload a large one first, or send several batches.",
  );
}
