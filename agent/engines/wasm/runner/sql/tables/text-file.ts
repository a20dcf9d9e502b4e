import type { RunError } from "../../../../../../core/base/failure.ts";
import { quote } from "../../../../../../core/base/messages.ts";
import { invalidQuery } from "../errors.ts";
import type { Lines, OnUnreadable } from "../text/lines.ts";
import { COMMA, POINT, UNCLEAR_COMMA, UNCLEAR_POINT } from "../text/numbers.ts";
import type { Records } from "../text/records.ts";

/** One text file of a table, and how to split it. */
export interface TextSource {
  path: string;
  size: number;
  /** The delimiter of a CSV file, which makes one decimal mark the likelier. */
  delimiter?: string;
  /** Bytes that are not UTF-8 become U+FFFD. Otherwise they are a sign of another encoding. */
  allowsBadBytes: boolean;
  openLines(onUnreadable: OnUnreadable): Lines;
  split(lines: Lines): Records;
}

/** What one field of a file has spelled so far. */
export interface FieldProfile {
  /** The index of the table's column. */
  column: number;
  spellings: number;
  firstUnclear?: { line: number; text: string };
}

export interface TextFile extends TextSource {
  fields: FieldProfile[];
  /** The profiles cover every row. */
  isSurveyed: boolean;
}

/**
 * The decimal mark of a field, as `POINT` or `COMMA`. It matters only for numbers such as 1,234,
 * and it is 0 if nothing settles those. The field's other numbers tell first, then the file's.
 */
export function decimalMarkOf(
  file: TextFile,
  { spellings }: FieldProfile,
  fileSpellings: number,
): number {
  for (const evidence of [spellings, fileSpellings]) {
    const marks = evidence & (POINT | COMMA);
    if (marks === POINT || marks === COMMA) return marks;
    if (marks !== 0) return 0;
  }
  if (file.delimiter === ";") return spellings & UNCLEAR_POINT ? 0 : COMMA;
  return spellings & UNCLEAR_COMMA ? 0 : POINT;
}

export function unclearNumber(
  { path }: TextFile,
  { firstUnclear }: FieldProfile,
  name: string,
): RunError {
  const { line = 0, text = "" } = firstUnclear ?? {};
  return invalidQuery(
    `${path}, line ${line}: ${quote(text)} in the column ${quote(name)} may be ${text.replace(",", ".")} or ${text.replace(/[.,]/, "")}`,
    `Set the table's Decimal to "." or ",", whichever is the file's decimal mark.`,
  );
}

export function notUtf8(path: string, line: number): RunError {
  return invalidQuery(
    `${path}, line ${line}: the text is not UTF-8`,
    "Set the table's Encoding, such as windows-1252. With utf-8, each bad byte becomes U+FFFD.",
  );
}
