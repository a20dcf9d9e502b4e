import type { SqlValue } from "../../model/task/engines/sql.ts";
import { cellText } from "./cells.ts";

/** Some spreadsheets skip blanks before a formula, and some take the full-width signs too. */
const FORMULA = /^(?:[\t\r]|[\s\p{C}]*[=+\-@＝＋－＠])/u;
const NEGATIVE_NUMBER = /^-\d+(?:\.\d+)?(?:e[+-]?\d+)?$/i;
/** A spreadsheet may also split a line at a semicolon or a tab. */
const NEEDS_QUOTES = /[",;\t\r\n]|^\s|\s$|^$/;

/** One line of CSV, without its line break. NULL is an empty field, and empty text is `""`. */
export function csvLine(row: readonly SqlValue[]): string {
  return row.map(csvField).join(",");
}

function csvField(value: SqlValue): string {
  if (value === null) return "";
  const text = cellText(value);
  // A spreadsheet reads a cell that starts with an apostrophe as text.
  const inert = FORMULA.test(text) && !NEGATIVE_NUMBER.test(text) ? `'${text}` : text;
  return NEEDS_QUOTES.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}
