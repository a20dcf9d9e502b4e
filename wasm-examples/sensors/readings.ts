// What the two modules agree on: a file for each hour, in UTC, with lines of `time,value,sensor`.
import { fail } from "./files";

export const HOUR_MS: i64 = 3600000;

/** Such as `2030-01-31T15.csv`, so that names sort by time. */
export function fileNameAt(timeMs: i64): string {
  return `${new Date(timeMs).toISOString().slice(0, 13)}.csv`;
}

export function isHourFile(name: string): bool {
  return name.length === 17 && name.charAt(10) === "T" && name.endsWith(".csv");
}

/** NaN unless the whole text is a plain decimal: `f64.parse` alone would read a date as its year. */
export function numberIn(text: string): f64 {
  for (let at = 0; at < text.length; at++) {
    if (!(at === 0 ? "+-0123456789." : "0123456789.").includes(text.charAt(at))) return f64.NaN;
  }
  const value = text.indexOf(".") === text.lastIndexOf(".") ? f64.parse(text) : f64.NaN;
  return Number.isFinite(value) ? value : f64.NaN;
}

export function setting(name: string): string {
  if (!process.env.has(name)) fail(`${name} is not set. See the job file beside this module.`);
  return process.env.get(name);
}

export function numericSetting(name: string): f64 {
  const value = numberIn(setting(name));
  if (Number.isNaN(value)) fail(`${name} is not a number.`);
  return value;
}
