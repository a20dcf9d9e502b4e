import { pino } from "pino";
import { inert } from "../model/inert.ts";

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
    const safe = withoutCredentials(line);
    process.stderr.write(process.stderr.isTTY ? forPeople(safe) : safe);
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

/** Nothing logs one on purpose, but an error may quote a URL, a header or what was typed. */
const CREDENTIALS = [
  /(?<=\bdunlin1\.)[\w.-]+/g,
  /(?<=\bdunlin_)[\w-]{32}/g,
  /(?<=:\/\/)[^\s/"\\]+(?=@)/g,
  /(?<=[?&][\w-]{0,32}(?:signature|credential|token|secret|password|key|sig)=)[^\s&"\\]+/gi,
];

export function withoutCredentials(text: string): string {
  return CREDENTIALS.reduce((rest, pattern) => rest.replace(pattern, "***"), text);
}

function forPeople(line: string): string {
  const { time, level, msg, ...fields } = JSON.parse(line) as Record<string, unknown>;
  const details = Object.entries(fields).map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  return `${String(time).slice(11, 19)} ${level} ${inert(msg + details.join(""))}\n`;
}
