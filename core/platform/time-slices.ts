import { setImmediate } from "node:timers/promises";

const SLICE_MS = 4;

let sliceEndMs = 0;
let nextSlice: Promise<void> | undefined;

/**
 * Lets the event loop run, if the callers have held it for a few milliseconds together. Await it
 * before each synchronous call on one of many small files. Such a call costs a tenth as much as one
 * through the thread pool.
 */
export function shareEventLoop(): Promise<void> | undefined {
  if (performance.now() < sliceEndMs) return undefined;
  nextSlice ??= setImmediate().then(() => {
    nextSlice = undefined;
    sliceEndMs = performance.now() + SLICE_MS;
  });
  return nextSlice;
}
