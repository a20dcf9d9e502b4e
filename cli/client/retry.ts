import { type Backoff, backoffMs } from "../../core/base/backoff.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";

/** The backoff during an outage of an orchestrator that has answered before. */
export const OUTAGE_BACKOFF: Backoff = { firstMs: 250, maxMs: 5000 };
/** With that backoff, this many failures take about five minutes. */
export const OUTAGE_FAILURES_MAX = 64;

export interface RetryPolicy<Item = never> {
  backoff: Backoff;
  /** `failures` counts the failures since the last progress, including this one. */
  shouldRetry(error: unknown, failures: number): boolean;
  /** Makes the item that tells the stream's reader that an outage has begun. */
  outageNotice?(): Item;
}

/** Yields the items of each attempt, until one attempt ends without an error. */
export async function* retryStream<Item>(
  { backoff, shouldRetry, outageNotice }: RetryPolicy<Item>,
  attempt: (madeProgress: () => void) => AsyncIterable<Item>,
): AsyncGenerator<Item> {
  let failures = 0;
  for (;;) {
    try {
      return yield* attempt(() => {
        failures = 0;
      });
    } catch (error) {
      if (!shouldRetry(error, ++failures)) throw error;
    }
    if (failures === 1 && outageNotice) yield outageNotice();
    await sleep(systemClock, backoffMs(backoff, failures));
  }
}

/** Retries a request as a stream of one reply. */
export async function retryRequest<T>(policy: RetryPolicy, request: () => Promise<T>): Promise<T> {
  const replies = retryStream<T>(policy, async function* () {
    yield await request();
  });
  return (await replies.next()).value;
}
