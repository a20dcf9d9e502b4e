/** Dunlin is younger than this, so a clock that shows less has never been set. */
const EARLIEST_MS = Date.UTC(2025, 0, 1);

/** The limit is far above the error that a slow link adds to a measurement of the skew. */
const SKEW_MS_MAX = 300_000;

/**
 * Whether a wall clock can be trusted. `skewMs` is how far it is ahead of the orchestrator's, if that
 * is known. The skew is ignored if the orchestrator's own clock has never been set.
 */
export function isClockPlausible(wallMs: number, skewMs = 0): boolean {
  if (wallMs < EARLIEST_MS) return false;
  return Math.abs(skewMs) <= SKEW_MS_MAX || wallMs - skewMs < EARLIEST_MS;
}

/** The clock's own time, or the orchestrator's if that is more likely to be right. */
export function likelyTimeMs(wallMs: number, skewMs = 0): number {
  return isClockPlausible(wallMs, skewMs) ? wallMs : wallMs - skewMs;
}
