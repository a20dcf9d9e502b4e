import { MiB } from "../../../../core/base/units.ts";
import { collectGarbage } from "../../../../core/platform/runtime.ts";

const GARBAGE_BYTES_MAX = 48 * MiB;
const KEPT_BYTES_MAX = 160 * MiB;

/** A large module is dear to compile again, so it earns room. The sum stays within the memory guard's allowance. */
const FOR_MODULES = { bytesPerSourceByte: 8, bytesMax: 96 * MiB };

/** A look at the process's size costs a tenth of a short run, and little can pile up in this time. */
const LOOK_INTERVAL_MS = 4;

let leanBytes = process.memoryUsage.rss();
let lookedAtMs = Number.NEGATIVE_INFINITY;

export function isLookDue(): boolean {
  const nowMs = performance.now();
  if (nowMs - lookedAtMs < LOOK_INTERVAL_MS) return false;
  lookedAtMs = nowMs;
  return true;
}

/** For between instances. A runtime is slow to free their memories, which lie outside its heap. */
export function collectIfGrown(): void {
  const bytes = process.memoryUsage.rss();
  leanBytes = Math.min(leanBytes, bytes);
  if (bytes - leanBytes <= GARBAGE_BYTES_MAX) return;
  collectGarbage();
  // Some runtimes free on another thread, so the next look may find less.
  leanBytes = process.memoryUsage.rss();
}

/** An idle runner collects no garbage, so one that has grown is replaced. */
export function isSmallEnoughToKeep(cachedSourceBytes: number): boolean {
  const earned = Math.min(FOR_MODULES.bytesPerSourceByte * cachedSourceBytes, FOR_MODULES.bytesMax);
  const fits = (): boolean => process.memoryUsage.rss() <= KEPT_BYTES_MAX + earned;
  // The second collection waits for what the first left to another thread.
  for (let collections = 0; !fits(); collections++) {
    if (collections === 2) return false;
    collectGarbage();
  }
  return true;
}
