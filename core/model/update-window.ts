import { parseDuration } from "../base/duration.ts";
import { scheduledAfter } from "./cron.ts";
import type { UpdateWindow } from "./job-spec.ts";

/** The window that is open at this wall time, or else the next one. It is absent if none will open. */
export function windowAt(
  window: UpdateWindow,
  atMs: number,
): { opensAtMs: number; closesAtMs: number } | undefined {
  const lengthMs = parseDuration(window.Length);
  const opensAtMs = scheduledAfter(window, atMs - lengthMs);
  return opensAtMs === undefined ? undefined : { opensAtMs, closesAtMs: opensAtMs + lengthMs };
}

/** When the window next opens, or nothing if it is open. `Infinity` means never. */
export function closedUntilMs(window: UpdateWindow, atMs: number): number | undefined {
  const opensAtMs = windowAt(window, atMs)?.opensAtMs ?? Number.POSITIVE_INFINITY;
  return opensAtMs > atMs ? opensAtMs : undefined;
}

/** A sentence without its capital and its full stop. */
export function describeOpening(opensAtMs: number): string {
  return Number.isFinite(opensAtMs)
    ? `the update window opens at ${new Date(opensAtMs).toISOString()}`
    : "the update window never opens again";
}
