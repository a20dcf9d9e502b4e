import { quote } from "../../../../../../core/base/messages.ts";
import { nameKey, type SqlTable } from "../../../../../../core/model/task/engines/sql.ts";
import { invalidQuery } from "../errors.ts";
import { COLUMNS_MAX } from "../row.ts";
import { CsvSplitter } from "./csv-splitter.ts";
import type { Lines } from "./lines.ts";
import { NUMERIC, spellingOf } from "./numbers.ts";

/** Where two delimiters fit equally well, the earlier is the less likely to be a part of the text. */
const DELIMITERS = ["\t", ";", "|", ","];
const SAMPLE_ROWS = 64;

/** How one CSV file is laid out. */
export interface CsvLayout {
  /** A file with one column has none. */
  delimiter: string | undefined;
  names: string[];
  /** The last line of the first header, or 0 if there is none. */
  headerLine: number;
  /** The first and the last field of the first rows. */
  firstFields: string[];
  lastFields: string[];
}

interface SampleRow {
  line: number;
  fields: string[];
  /** The number of fields without the empty ones at the end. */
  filled: number;
}

interface Candidate {
  delimiter: string | undefined;
  header?: SampleRow;
  /** A header with fewer columns, above the one that names the table's. */
  earlierHeader?: SampleRow;
  /** The rows below the header that have its number of fields. */
  rows: SampleRow[];
  width: number;
  score: number;
}

/** Finds the delimiter and the header. Returns `undefined` for a file without any text. */
export function findLayout(
  path: string,
  options: SqlTable,
  open: () => Lines,
): CsvLayout | undefined {
  const headerLine = options.Header ?? (options.Columns && 0);
  const given = options.Delimiter ?? (options.Format === "tsv" ? "\t" : undefined);
  const candidates = (given ? [given] : delimitersIn(open())).flatMap(
    (delimiter) => candidateOf(sample(open(), delimiter, headerLine), delimiter, headerLine) ?? [],
  );
  const [best] = candidates.sort((a, b) => b.score - a.score);
  if (!best) return undefined;
  const { delimiter, header, earlierHeader, rows, width } = best;
  if (width > COLUMNS_MAX)
    throw invalidQuery(
      `${path} has more than ${COLUMNS_MAX} columns`,
      "Check the table's Delimiter.",
    );
  if (headerLine === undefined && header && looksLikeData(header))
    throw invalidQuery(
      `${path}, line ${header.line}: ${quote(header.fields.join(delimiter))} has numbers, so it may be a row or the header`,
      `If the file has no header, set the table's Columns, or Header to 0. If this is the header, set Header to ${header.line}.`,
    );
  const filled = Math.max(header?.filled ?? 0, ...rows.map((row) => row.filled));
  const names =
    options.Columns ??
    Array.from({ length: filled }, (_, at) => header?.fields[at]?.trim() || `column${at + 1}`);
  const lastFields = rows.map(({ fields }) => fields[names.length - 1] ?? "");
  const firstFields = rows.map(({ fields }) => fields[0] ?? "");
  // A rule, or a row of units without any unit, belongs to the header.
  const rule = header && rows[0]?.fields.every((field) => /^[-=]*$/.test(field)) ? rows[0] : header;
  return {
    delimiter,
    names,
    headerLine: (earlierHeader ?? rule)?.line ?? 0,
    firstFields,
    lastFields,
  };
}

/** Whether a file starts with short names, and has as many fields on each of the next lines. */
export function looksLikeCsv(open: () => Lines): boolean {
  return delimitersIn(open()).some((delimiter) => {
    const [header, ...rows] = sample(open(), delimiter);
    if (!header || header.filled < 2 || looksLikeData(header)) return false;
    const fits = rows.slice(0, -1).every(({ fields }) => fields.length === header.fields.length);
    return (
      fits &&
      rows.some(({ filled }) => filled === header.filled) &&
      header.fields.every((name) => name.length <= 40 && !/\d:\d\d|=/.test(name))
    );
  });
}

/** The delimiters that the start of the file has, and then none. */
function delimitersIn(lines: Lines): (string | undefined)[] {
  lines.hasLine();
  const start = lines.bytes.subarray(lines.at, lines.limit);
  lines.close();
  return [...DELIMITERS.filter((delimiter) => start.includes(delimiter)), undefined];
}

function sample(lines: Lines, delimiter: string | undefined, fromLine = 0): SampleRow[] {
  const splitter = new CsvSplitter(lines, delimiter);
  const rows: SampleRow[] = [];
  while (rows.length < SAMPLE_ROWS && splitter.next()) {
    const { line, count } = splitter;
    const filled = splitter.filledCount();
    if (filled === 0 || line < fromLine) continue;
    const length = Math.min(count, COLUMNS_MAX + 1);
    rows.push({ line, filled, fields: Array.from({ length }, (_, at) => splitter.textOf(at)) });
  }
  lines.close();
  return rows;
}

function candidateOf(
  all: SampleRow[],
  delimiter: string | undefined,
  headerLine: number | undefined,
): Candidate | undefined {
  const usual = usualWidth(all);
  const header = headerLine === 0 ? undefined : headerLine ? all[0] : headerOf(all, usual);
  if (all.length === 0) return undefined;
  const width = header?.fields.length ?? usual;
  const rows = all.filter(
    ({ line, fields, filled }) =>
      line > (header?.line ?? 0) && filled <= width && fields.length >= (header?.filled ?? width),
  );
  // Every file fits in one column, so that comes last, unless the commas are decimal marks.
  const isDecimal =
    delimiter === undefined && rows.every(({ fields }) => isNumber(fields[0] ?? ""));
  const splits = width > 1 || (isDecimal && rows.length > 0);
  const hasNames = header !== undefined && !looksLikeData(header);
  const earlierHeader = header && headerLine === undefined ? headerAbove(header, all) : undefined;
  const score = splits ? rows.length + (hasNames ? 2 : 1) : 0;
  return { delimiter, header, earlierHeader, rows, width, score };
}

/** A logger that gains a column writes a new header. Its earlier rows must not pass for a title. */
function headerAbove(header: SampleRow, rows: SampleRow[]): SampleRow | undefined {
  const names = new Set(header.fields.filter(Boolean).map(nameKey));
  const above = rows.slice(0, rows.indexOf(header));
  return above.find((row, at) => {
    const next = above[at + 1];
    const hasRows = next?.fields.length === row.fields.length && looksLikeData(next);
    const isNarrower = row.filled > 1 && row.fields.length < header.filled && !looksLikeData(row);
    return hasRows && isNarrower && row.fields.some((field) => names.has(nameKey(field)));
  });
}

/** The most common number of fields. A tie goes to the larger, since titles and cut lines are short. */
function usualWidth(rows: SampleRow[]): number {
  const counts = new Map<number, number>();
  for (const { fields } of rows) counts.set(fields.length, (counts.get(fields.length) ?? 0) + 1);
  const split = [...counts].filter(
    ([width, count]) => width > 1 && (count > 1 || rows.length <= 2),
  );
  return (
    (split.length > 0 ? split : [...counts]).sort((a, b) => b[1] - a[1] || b[0] - a[0])[0]?.[0] ?? 0
  );
}

/** The first row that names the columns which the rows below it fill. A title fills fewer. */
function headerOf(rows: SampleRow[], width: number): SampleRow | undefined {
  const body = rows.filter(({ fields }) => fields.length === width);
  const filled = Math.max(...body.map((row) => row.filled));
  const namesColumns = ({ fields, filled: own }: SampleRow): boolean => {
    const named = fields.filter((field) => field !== "").length;
    // A data frame leaves its index unnamed.
    if (own >= filled && named >= filled - 1) return true;
    return fields.length >= width && named > filled / 2 && named > 2;
  };
  const first = rows.findIndex((row) => namesColumns(row) && !isComment(row, rows));
  const found = rows[first];
  if (!found) return rows[0];
  if (!looksLikeData(found)) return headerBelowGap(rows, width) ?? found;
  // The header may be shorter than rows that were given a further field.
  const above = rows[first - 1];
  return above && above.filled > 1 && !looksLikeData(above) ? above : found;
}

/** A title can have as many fields as the table. An empty line then sets the header apart from it. */
function headerBelowGap(rows: SampleRow[], width: number): SampleRow | undefined {
  const firstData = rows.findIndex(looksLikeData);
  const [above, last] = [rows[firstData - 2], rows[firstData - 1]];
  const isFull = last?.filled === width && last.fields.every((field) => /\p{L}/u.test(field));
  return above && isFull && last.line > above.line + 1 ? last : undefined;
}

/** A comment is the header only if the line below it is no header. */
function isComment(row: SampleRow, rows: SampleRow[]): boolean {
  const below = rows[rows.indexOf(row) + 1];
  return /^# /.test(row.fields[0] ?? "") && below !== undefined && !looksLikeData(below);
}

function looksLikeData({ fields }: SampleRow): boolean {
  return fields.some((field) => isNumber(field) || /^\d{1,4}([-/.:])\d\d?\1\d\d/.test(field));
}

function isNumber(field: string): boolean {
  const bytes = Buffer.from(field);
  return /\d/.test(field) && (spellingOf(bytes, 0, bytes.length) & NUMERIC) !== 0;
}
