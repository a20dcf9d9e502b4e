import { type Backoff, backoffMs } from "../base/backoff.ts";
import { sleep } from "./clock.ts";
import type { Random } from "./ids.ts";
import type { Platform } from "./platform.ts";

/** From half the backoff to all of it, so that a fleet does not retry in step. */
export function jitteredMs(backoff: Backoff, failures: number, random: Random): number {
  return backoffMs(backoff, failures) * (0.5 + random.fraction() / 2);
}

export interface RetryOptions {
  backoff: Backoff;
  signal: AbortSignal;
  /** Decides, for each error, whether to try again. */
  shouldRetry(error: unknown): boolean | Promise<boolean>;
  /** The time that an error adds to the backoff. */
  extraMs?(error: unknown): number;
}

/**
 * Tries until the attempt succeeds, its error is final, or the signal aborts. An attempt that has got
 * further than any before calls `madeProgress`, which resets the backoff.
 */
export async function retry<T>(
  { clock, random }: Pick<Platform, "clock" | "random">,
  { backoff, signal, shouldRetry, extraMs }: RetryOptions,
  attempt: (madeProgress: () => void) => Promise<T>,
): Promise<T> {
  let failures = 1;
  const madeProgress = (): void => {
    failures = 1;
  };
  for (; ; failures++) {
    signal.throwIfAborted();
    try {
      return await attempt(madeProgress);
    } catch (error) {
      signal.throwIfAborted();
      if (!(await shouldRetry(error))) throw error;
      await sleep(clock, jitteredMs(backoff, failures, random) + (extraMs?.(error) ?? 0), signal);
    }
  }
}
