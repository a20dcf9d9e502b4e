import { GiB, KiB } from "../../core/base/units.ts";

export interface RetentionLimits {
  ageMs: number;
  /** The limit on ended job versions. */
  count: number;
  /** The limit on all blobs and live logs together. */
  bytes: number;
}

/** However little space there is, a user has this long to fetch a result. */
export const GRACE_MS = 600_000;

/** The fraction of `bytes` that undownloaded results may fill. The rest is kept for other jobs. */
export const UNDOWNLOADED_RATIO_MAX = 0.75;

/** The fraction of `bytes` that each daemon may fill with undownloaded results, whatever other jobs store. */
export const DAEMON_RATIO = 0.05;

/** The approximate size in the store of a small job whose output fills its record. */
const VERSION_BYTES = 32 * KiB;

/** By default, blobs get at most half of the disk that holds them, and the store a quarter. */
export function limitsFor(given: Partial<RetentionLimits>, diskBytes: number): RetentionLimits {
  return {
    ageMs: given.ageMs ?? 30 * 86_400_000,
    count: given.count ?? Math.min(100_000, Math.floor(diskBytes / 4 / VERSION_BYTES)),
    bytes: given.bytes ?? Math.min(10 * GiB, Math.floor(diskBytes / 2)),
  };
}
