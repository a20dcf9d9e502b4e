import { invalid } from "./errors.ts";
import { quote } from "./messages.ts";
import { compactAmount } from "./units.ts";

const MS_PER_UNIT = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 } as const;
const PART = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;
const DURATION_MS_MAX = 3650 * MS_PER_UNIT.d;

/** Reads `90`, `90s` or `1h30m` as milliseconds. A bare number counts seconds. */
export function parseDuration(text: string): number {
  const compact = compactAmount(text);
  const withUnit = /^[\d.]+$/.test(compact) ? `${compact}s` : compact;
  if (withUnit === "" || withUnit.length > 32 || withUnit.replace(PART, "") !== "") {
    throw invalid(`${quote(text)} is not a duration`, "Write it like 90s, 5m or 1h30m.");
  }
  let totalMs = 0;
  for (const [, amount, unit] of withUnit.matchAll(PART)) {
    totalMs += Number(amount) * MS_PER_UNIT[unit as keyof typeof MS_PER_UNIT];
  }
  if (totalMs > DURATION_MS_MAX) {
    throw invalid(`${quote(text)} is longer than ten years`, "A bare number counts seconds.");
  }
  return Math.round(totalMs);
}

export function formatDuration(ms: number): string {
  let restMs = Math.round(ms);
  let text = "";
  for (const [unit, unitMs] of Object.entries(MS_PER_UNIT)) {
    if (restMs >= unitMs) text += `${Math.floor(restMs / unitMs)}${unit}`;
    restMs %= unitMs;
  }
  return text || "0s";
}
