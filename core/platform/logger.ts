import { pino } from "pino";
import { escapeControlChars } from "../base/escape-controls.ts";
import type { Settings } from "../model/upgrade.ts";

type Log = (fields: Record<string, unknown>, message: string) => void;

export interface Logger {
  info: Log;
  warn: Log;
  error: Log;
}

export const LOG_LEVELS = ["info", "warn", "error", "silent"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** Logs to stderr: plain lines on a terminal, and JSON lines for anything else. `keep` gets every level. */
export function createLogger(level: LogLevel, keep?: (line: string) => void): Logger {
  const shown: readonly string[] = LOG_LEVELS.slice(LOG_LEVELS.indexOf(level));
  const write = (line: string): void => {
    const safe = withoutCredentials(line);
    keep?.(safe);
    if (!shown.some((each) => line.startsWith(`{"level":"${each}"`))) return;
    process.stderr.write(process.stderr.isTTY ? `${formatLogLine(safe)}\n` : safe);
  };
  return pino(
    {
      level: keep ? "info" : level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    { write },
  );
}

/** No credential is logged on purpose, but an error may quote a URL, a header or user input. */
const CREDENTIALS = [
  /(?<=\bdunlin1\.)[\w.-]+/g,
  /(?<=\bdunlin_)[\w-]{32}/g,
  /(?<=:\/\/)[^\s/"\\]+(?=@)/g,
  /(?<=[?&][\w-]{0,32}(?:signature|credential|token|secret|password|key|sig)=)[^\s&"\\]+/gi,
];

export function withoutCredentials(text: string): string {
  return CREDENTIALS.reduce((rest, pattern) => rest.replace(pattern, "***"), text);
}

/** Redacts settings, in which a proxy's address may have no scheme. */
export function withoutPasswords(settings: Settings): Settings {
  const hide = (value: string): string =>
    withoutCredentials(value.replace(/^(\w+:\/\/)?[^/]*:.*(?=@)/, "$1***"));
  return Object.fromEntries(
    Object.entries(settings).map(([name, values]) => [name, values.map(hide)]),
  );
}

export function formatLogLine(
  line: string,
  formatTime = (iso: string) => iso.slice(11, 19),
): string {
  const { time, level, msg, ...fields } = JSON.parse(line) as Record<string, unknown>;
  const details = Object.entries(fields).map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  return `${formatTime(String(time))} ${level} ${escapeControlChars(msg + details.join(""))}`;
}
