import type { JSX } from "preact";

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
] as const;

export const NS_PER_MS = 1e6;

/** Formats a duration in its largest unit only. */
export function roughDuration(ms: number): string {
  const [unit, unitMs] = UNITS.find(([, size]) => ms >= size) ?? ["s", 1000];
  return ms < 1000 ? `${Math.max(0, Math.round(ms))} ms` : `${Math.floor(ms / unitMs)} ${unit}`;
}

export function clockTime(at: number | string, timeStyle: "short" | "medium" = "medium"): string {
  return new Date(at).toLocaleTimeString([], { timeStyle, hourCycle: "h23" });
}

interface WhenProps {
  at: number | string;
  /** The text for a time within a minute of now. */
  near?: string;
}

export function When({ at, near = "just now" }: WhenProps): JSX.Element {
  const date = new Date(at);
  const agoMs = Date.now() - date.getTime();
  const text =
    Math.abs(agoMs) < 60_000
      ? near
      : agoMs > 0
        ? `${roughDuration(agoMs)} ago`
        : `in ${roughDuration(-agoMs)}`;
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {text}
    </time>
  );
}
