import { DunlinError } from "../../core/base/errors.ts";
import { escapeControlChars } from "../../core/base/escape-controls.ts";
import type { Settings } from "../../core/model/upgrade.ts";
import { clearStatus } from "./status-line.ts";

/** A line that is inert already, apart from our own colours. */
export interface Painted {
  painted: string;
}
export type Line = string | Painted;

function write(stream: NodeJS.WriteStream, lines: Line[]): void {
  clearStatus();
  stream.write(
    lines
      .map((line) => `${typeof line === "string" ? escapeControlChars(line) : line.painted}\n`)
      .join(""),
  );
}

/** What a command answers with. */
export function print(...lines: Line[]): void {
  write(process.stdout, lines);
}

/** What a command says on the side, so that its answer can be piped. */
export function printStderr(...lines: Line[]): void {
  write(process.stderr, lines);
}

/** For a URL that is refused. Its password may hold the very character that broke it. */
export function withoutPassword(text: string): string {
  return text.replace(/(?<=:\/+[^:/\s]*:).*(?=@)|(?<=password\s*=).*[^'\n]/gi, "***");
}

export function printWarnings(warnings: string[]): void {
  printStderr(...warnings.map((warning) => `Warning: ${warning}`));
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

/** In the local time zone. */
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

/** As `dunlin node configure` takes them. */
export function formatSettings(settings: Settings): string {
  return Object.entries(settings)
    .flatMap(([name, values]) =>
      values.length > 0 ? values.map((value) => `${name}=${value}`) : `${name}-`,
    )
    .join(" ");
}
