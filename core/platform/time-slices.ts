import { systemClock } from "./clock.ts";
import { Pacer } from "./pacer.ts";
import { allowOptimising } from "./runtime.ts";

const SLICE_MS = 4;
/** An agent that makes this many calls in one second is working on a large tree. */
const BUSY = { calls: 5000, withinMs: 1000 };

const pacer = new Pacer(systemClock, SLICE_MS);
let recent = { calls: 0, sinceMs: 0 };

/**
 * Lets the event loop run, if the callers have held it for a few milliseconds together. Await it
 * before each synchronous call on one of many small files. Such a call costs a tenth as much as one
 * through the thread pool.
 */
export function shareEventLoop(): Promise<void> {
  const nowMs = systemClock.monotonicMs();
  if (nowMs - recent.sinceMs > BUSY.withinMs) recent = { calls: 0, sinceMs: nowMs };
  if (++recent.calls === BUSY.calls) void allowOptimising();
  return pacer.pause();
}
