import { DunlinError } from "../../core/base/errors.ts";
import { escapeControlChars } from "../../core/base/escape-controls.ts";
import type { Settings } from "../../core/model/upgrade.ts";
import { clearStatus } from "./status-line.ts";

/** A line whose control characters are already escaped, apart from our own colours. */
export interface EscapedLine {
  escaped: string;
}
export type Line = string | EscapedLine;

/** A list of unknown length must not be spread, since a call takes only about 100,000 arguments. */
export type Lines = (Line | Line[])[];

function write(stream: NodeJS.WriteStream, lines: Lines): void {
  clearStatus();
  stream.write(
    lines
      .flat()
      .map((line) => `${typeof line === "string" ? escapeControlChars(line) : line.escaped}\n`)
      .join(""),
  );
}

/** Prints a command's main output. */
export function print(...lines: Lines): void {
  write(process.stdout, lines);
}

/** Prints notes on stderr, so that the main output can be piped. */
export function printStderr(...lines: Lines): void {
  write(process.stderr, lines);
}

/** Redacts an invalid URL. It can't be parsed, since its password may be what makes it invalid. */
export function withoutPassword(text: string): string {
  return text.replace(/(?<=:\/+[^:/\s]*:).*(?=@)|(?<=password\s*=).*[^'\n]/gi, "***");
}

export function printWarnings(warnings: string[]): void {
  printStderr(warnings.map((warning) => `Warning: ${warning}`));
}

export function sentence(text: string): string {
  return /[.?!]\)?$/.test(text) ? text : `${text}.`;
}

export function printError(error: unknown): void {
  if (error instanceof DunlinError)
    printStderr(sentence(error.message), ...(error.hint ? [`Hint: ${error.hint}`] : []));
  else
    printStderr(
      ...String(error instanceof Error ? (error.stack ?? error.message) : error).split("\n"),
    );
}

/** Formats a time in the local time zone. */
export function formatTime(time: number | string): string {
  const date = new Date(time);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return local.toISOString().slice(0, 19).replace("T", " ");
}

export function formatLabels(labels: Record<string, string>): string {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(" ");
}

/** Formats settings as `dunlin node configure` takes them. */
export function formatSettings(settings: Settings): string {
  return Object.entries(settings)
    .flatMap(([name, values]) =>
      values.length > 0 ? values.map((value) => `${name}=${value}`) : `${name}-`,
    )
    .join(" ");
}
