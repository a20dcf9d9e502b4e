import { parseDuration } from "./duration.ts";
import { invalid } from "./errors.ts";
import { quote } from "./messages.ts";

const UNIX_SECONDS = /^\d{9,11}$/;
const DURATION = /^[\d.]+[a-z][\d.a-z]*$/;
/** In a query that was not encoded, the plus of an offset arrives as a space. */
const ISO_TIME =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)(Z|[-+ ]\d\d:\d\d)?)?$/;

/**
 * Reads a time as milliseconds: ISO 8601, which is in UTC unless it has an offset; Unix seconds; or a
 * duration such as `24h`, which means that long before `nowMs`.
 */
export function parseInstant(text: string, nowMs: number): number {
  if (UNIX_SECONDS.test(text)) return Number(text) * 1000;
  if (DURATION.test(text)) return nowMs - parseDuration(text);
  const [, date, time = "00:00", zone = "Z"] = ISO_TIME.exec(text) ?? [];
  const atMs = Date.parse(`${date}T${time}${zone.replace(" ", "+")}`);
  // `Date` reads the 30th of February as a day in March.
  if (date && !Number.isNaN(atMs) && new Date(date).toISOString().startsWith(date)) return atMs;
  throw invalid(
    `${quote(text)} is not a time`,
    "Write it like 2030-01-31, 2030-01-31T15:00:00Z, or 24h for that long ago.",
  );
}
