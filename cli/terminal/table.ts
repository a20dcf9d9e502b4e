import picocolors from "picocolors";
import stringWidth from "string-width";
import { escapeControlChars } from "../../core/base/escape-controls.ts";
import type { Line } from "./print.ts";

export const colours = picocolors.createColors(true);

const STATE_COLOURS: [RegExp, (text: string) => string][] = [
  [/^(completed|connected|healthy|idle|active|delivered|done|ok)$/i, colours.green],
  [
    /^(failed|disconnected|offline|rejected|unhealthy|unable|revoked|missing|problem)$/i,
    colours.red,
  ],
  [/^(pending|queued|waiting|skipped|starting|cordoned|warning)$/i, colours.yellow],
  [/^(running|busy|fetching|trying)$/i, colours.cyan],
];

/** A wider cell pushes the rest of its row aside, so that it does not pad every other row. */
const COLUMN_WIDTH_MAX = 200;

export function hasColour(): boolean {
  return (
    process.stdout.isTTY === true &&
    process.stderr.isTTY === true &&
    !process.env.NO_COLOR &&
    process.env.TERM !== "dumb"
  );
}

/** Rows in aligned columns. On a terminal, a header is bold and each state has its colour. */
export function table(rows: string[][], indent = ""): Line[] {
  const cells = rows.map((row) =>
    row.map(escapeControlChars).map((text) => ({ text, width: widthOf(text) })),
  );
  const widths: number[] = [];
  for (const row of cells)
    for (const [column, { width }] of row.entries())
      widths[column] = Math.max(widths[column] ?? 0, Math.min(width, COLUMN_WIDTH_MAX));
  const hasHeader = rows[0]?.every((text) => /^[A-Z ]+$/.test(text));
  const colourise = (text: string, row: number): string => {
    if (!hasColour()) return text;
    if (row === 0 && hasHeader) return colours.bold(text);
    return STATE_COLOURS.find(([state]) => state.test(text))?.[1](text) ?? text;
  };
  return cells.map((row, index) => ({
    escaped:
      indent +
      row
        .map(
          ({ text, width }, column) =>
            colourise(text, index) + " ".repeat(Math.max(0, (widths[column] ?? 0) - width)),
        )
        .join("  ")
        .trimEnd(),
  }));
}

/** Loading the Unicode tables takes 15 ms, and most tables are ASCII. */
function widthOf(text: string): number {
  return /^[ -~]*$/.test(text) ? text.length : stringWidth(text);
}

/** A row's cells, keyed by the headers of their columns. */
export type Row = Record<string, string | number | undefined>;

/** A column that no row has a value for is left out, so that a feature shows only once it is used. */
export function sparseTable(rows: Row[], indent = ""): Line[] {
  const header = Object.keys(rows[0] ?? {}).filter((name) =>
    rows.some((row) => row[name] !== undefined),
  );
  return table(
    [header, ...rows.map((row) => header.map((name) => String(row[name] ?? "-")))],
    indent,
  );
}

/** A table under a title, or nothing if it has no rows. */
export function section(title: string, rows: Row[]): Line[] {
  return rows.length > 0 ? ["", title, ...sparseTable(rows, "  ")] : [];
}

/** A table of names and values. Names without a value are left out. */
export function fieldTable(pairs: [string, string | undefined][]): Line[] {
  return table(pairs.flatMap(([name, value]) => (value ? [[name, value]] : [])));
}
