import { pino } from "pino";

type Log = (fields: Record<string, unknown>, message: string) => void;

export interface Logger {
  info: Log;
  warn: Log;
  error: Log;
}

export const LOG_LEVELS = ["info", "warn", "error", "silent"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** Logs to stderr: plain lines on a terminal, and JSON lines for anything else. */
export function createLogger(level: LogLevel): Logger {
  const write = (line: string): void => {
    process.stderr.write(process.stderr.isTTY ? forPeople(line) : line);
  };
  return pino(
    {
      level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    { write },
  );
}

function forPeople(line: string): string {
  const { time, level, msg, ...fields } = JSON.parse(line) as Record<string, unknown>;
  const details = Object.entries(fields).map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  return `${String(time).slice(11, 19)} ${level} ${msg}${details.join("")}\n`;
}
