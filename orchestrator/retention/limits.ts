import { GiB, KiB } from "../../core/base/units.ts";

export interface RetentionLimits {
  ageMs: number;
  /** Of job versions that have ended. */
  count: number;
  /** Of all blobs and live logs. */
  bytes: number;
}

/** However little space there is, a user has this long to fetch a result. */
export const GRACE_MS = 600_000;

/** The share of `bytes` that results may fill which can't be removed. Other jobs keep the rest. */
export const UNDOWNLOADED_RATIO_MAX = 0.75;

/** The share of `bytes` that each daemon may fill with such results, whatever other jobs have stored. */
export const DAEMON_RATIO = 0.05;

/** About what the store holds for a small job that has printed as much as its record takes. */
const VERSION_BYTES = 32 * KiB;

/** By default, blobs get at most half of the disk that holds them, and the store a quarter. */
export function limitsFor(given: Partial<RetentionLimits>, diskBytes: number): RetentionLimits {
  return {
    ageMs: given.ageMs ?? 30 * 86_400_000,
    count: given.count ?? Math.min(100_000, Math.floor(diskBytes / 4 / VERSION_BYTES)),
    bytes: given.bytes ?? Math.min(10 * GiB, Math.floor(diskBytes / 2)),
  };
}
