import { DunlinError } from "../../core/model/errors.ts";

/** Names and messages come from users and nodes, and must not be able to drive the terminal. */
function inert(text: string): string {
  return text.replace(
    /\p{Cc}/gu,
    (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`,
  );
}

/** What a command answers with. */
export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${inert(line)}\n`).join(""));
}

/** What a command says on the side, so that its answer can be piped. */
export function remark(...lines: string[]): void {
  process.stderr.write(lines.map((line) => `${inert(line)}\n`).join(""));
}

export function printJson(value: unknown): void {
  print(
    ...JSON.stringify(value, null, 2)
      .replace(/[\x7f-\x9f]/g, escapeInJson)
      .split("\n"),
  );
}

function escapeInJson(character: string): string {
  return `\\u00${character.charCodeAt(0).toString(16)}`;
}

export function sentence(text: string): string {
  return /[.?!]$/.test(text) ? text : `${text}.`;
}

export function printError(error: unknown): void {
  if (error instanceof DunlinError)
    remark(sentence(error.message), ...(error.hint ? [`Hint: ${error.hint}`] : []));
  else
    remark(...String(error instanceof Error ? (error.stack ?? error.message) : error).split("\n"));
}

/** Rows in aligned columns. */
export function table(rows: string[][], indent = ""): string[] {
  const cells = rows.map((row) => row.map(inert));
  const widths: number[] = [];
  for (const row of cells) {
    row.forEach((cell, column) => {
      widths[column] = Math.max(widths[column] ?? 0, cell.length);
    });
  }
  return cells.map(
    (row) =>
      indent +
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
  );
}

/** Names and their values. Those without a value are left out. */
export function facts(pairs: [string, string | undefined][]): string[] {
  return table(pairs.flatMap(([name, value]) => (value ? [[name, value]] : [])));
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
