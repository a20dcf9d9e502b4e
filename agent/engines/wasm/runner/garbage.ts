import { MiB } from "../../../../core/base/units.ts";
import { collectGarbage } from "../../../../core/platform/runtime.ts";

const GARBAGE_BYTES_MAX = 48 * MiB;
/** This much garbage is collected too, as long as collections take at most this ratio of the time. */
const SMALL_GARBAGE = { bytes: 8 * MiB, ratioOfTime: 1 / 50 };
const KEPT_BYTES_MAX = 160 * MiB;

/**
 * Large modules are slow to recompile, so they raise the limit, within the memory guard's
 * allowance.
 */
const MODULE_ALLOWANCE = { bytesPerSourceByte: 8, bytesMax: 96 * MiB };

/**
 * Sampling the process's size costs a tenth of a short run, and little garbage builds up in this
 * time.
 */
const SAMPLE_INTERVAL_MS = 4;

let baselineBytes = process.memoryUsage.rss();
let sampledAtMs = Number.NEGATIVE_INFINITY;
let mayCollectAtMs = 0;

export function isSampleDue(): boolean {
  const nowMs = performance.now();
  if (nowMs - sampledAtMs < SAMPLE_INTERVAL_MS) return false;
  sampledAtMs = nowMs;
  return true;
}

/** Call between instances. A runtime is slow to free their memories, which lie outside its heap. */
export function collectIfGrown(): void {
  const bytes = process.memoryUsage.rss();
  baselineBytes = Math.min(baselineBytes, bytes);
  const startMs = performance.now();
  const bytesMax = startMs < mayCollectAtMs ? GARBAGE_BYTES_MAX : SMALL_GARBAGE.bytes;
  if (bytes - baselineBytes <= bytesMax) return;
  collectGarbage();
  mayCollectAtMs = startMs + (performance.now() - startMs) / SMALL_GARBAGE.ratioOfTime;
  // Some runtimes free on another thread, so the next sample may be lower.
  baselineBytes = process.memoryUsage.rss();
}

/** An idle runner collects no garbage, so one that has grown is replaced. */
export function isSmallEnoughToKeep(cachedSourceBytes: number): boolean {
  const extraBytes = Math.min(
    MODULE_ALLOWANCE.bytesPerSourceByte * cachedSourceBytes,
    MODULE_ALLOWANCE.bytesMax,
  );
  const fits = (): boolean => process.memoryUsage.rss() <= KEPT_BYTES_MAX + extraBytes;
  // The second collection waits for what the first left to another thread.
  for (let collections = 0; !fits(); collections++) {
    if (collections === 2) return false;
    collectGarbage();
  }
  return true;
}
