let latest = { atMs: 0, text: new Date(0).toISOString() };

/** Neighbouring records often share a time, and formatting it costs more than the rest of an event. */
export function isoTime(atMs: number): string;
export function isoTime(atMs: number | undefined): string | undefined;
export function isoTime(atMs: number | undefined): string | undefined {
  if (atMs === undefined) return undefined;
  if (atMs !== latest.atMs) latest = { atMs, text: new Date(atMs).toISOString() };
  return latest.text;
}
