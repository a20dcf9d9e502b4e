import { CsvError, parse } from "csv-parse/sync";
import { type DunlinError, invalid } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { decodeText } from "../../core/base/text.ts";
import { LABEL_KEY, LABEL_KEY_HINT, type Labels } from "../../core/model/selectors.ts";

const VALUE_LENGTH_MAX = 256;
/** The first bytes of .xlsx and .ods files, and of .xls files. */
const WORKBOOK_SIGNATURES = ["504b0304", "d0cf11e0"];
const DELIMITERS = [",", ";", "\t"];
/** The first of these headings that the sheet has identifies each row's node. */
const KEY_COLUMNS: [Sheet["by"], RegExp][] = [
  ["name", /^(node|node[ _-]?(id|name))$/i],
  ["serial", /^serial([ _-]?(number|no\.?))?$/i],
  ["name", /^name$/i],
];

export interface Sheet {
  by: "name" | "serial";
  rows: { line: number; node: string; labels: Labels }[];
}

/**
 * Reads a CSV from a spreadsheet. One column names the node, and the rest are labels. Empty cells are
 * skipped.
 */
export function readLabelSheet(bytes: Uint8Array): Sheet {
  const [header, ...records] = recordsOf(textOf(bytes));
  const names = header?.cells ?? [];
  const [by, keyAt] =
    KEY_COLUMNS.map(
      ([by, pattern]) => [by, names.findIndex((name) => pattern.test(name))] as const,
    ).find(([, at]) => at >= 0) ?? [];
  if (!header || by === undefined || keyAt === undefined)
    throw invalid("No column is headed node or serial", "Make the first row like: node,site,floor");
  for (const [at, name] of names.entries()) {
    if (at === keyAt || name === "") continue;
    if (!LABEL_KEY.test(name))
      throw lineError(header.line, `${quote(name)} can't be a label's key`, LABEL_KEY_HINT);
    if (names.indexOf(name) !== at)
      throw lineError(header.line, `${quote(name)} heads two columns`, "Keep one.");
  }

  const rows = records.map(({ line, cells }) => {
    const node = cells[keyAt];
    if (!node) throw lineError(line, `it has no ${names[keyAt]}`, "Fill it in, or delete the row.");
    const filled = [...cells.entries()].filter(([at, value]) => at !== keyAt && value !== "");
    for (const [at, value] of filled) {
      if (!names[at])
        throw lineError(
          line,
          `${quote(value)} is in a column with no heading`,
          "Add one, or put a value that has a comma in quotes.",
        );
      if (/^#(N\/A|[A-Z/0]+[!?])$/.test(value))
        throw lineError(
          line,
          `${names[at]} is a formula's error, ${value}`,
          "Fix it, or empty the cell.",
        );
      if (value.length > VALUE_LENGTH_MAX)
        throw lineError(
          line,
          `${names[at]} is longer than ${VALUE_LENGTH_MAX} characters`,
          "Shorten it.",
        );
    }
    return {
      line,
      node,
      labels: Object.fromEntries(filled.map(([at, value]) => [names[at], value])),
    };
  });
  if (rows.length === 0)
    throw invalid("It has no rows below its headings", "Add one for each node.");
  return { by, rows };
}

export function lineError(line: number, problem: string, hint: string): DunlinError {
  return invalid(`Line ${line}: ${problem}`, hint);
}

function textOf(bytes: Uint8Array): string {
  const start = Buffer.from(bytes.subarray(0, 4)).toString("hex");
  if (WORKBOOK_SIGNATURES.includes(start))
    throw invalid("It is a workbook, not a CSV", "Save the sheet as CSV UTF-8.");
  return decodeText(bytes);
}

function recordsOf(whole: string): { line: number; cells: string[] }[] {
  const declared = /^"?sep=(.)"?(?=[\r\n])/i.exec(whole);
  const text = whole.slice(declared?.[0].length).replace(/\r\n?/g, "\n");
  const headings = /^.*\S.*$/m.exec(text)?.[0].replace(/"[^"]*"/g, "") ?? "";
  const [commonest] = DELIMITERS.toSorted(
    (a, b) => headings.split(b).length - headings.split(a).length,
  );
  const records: { line: number; cells: string[] }[] = [];
  try {
    parse(text, {
      delimiter: declared?.[1] ?? commonest,
      trim: true,
      relax_quotes: true,
      relax_column_count: true,
      on_record(cells: string[], { lines }) {
        const trimmed = cells.map((cell) => cell.trim());
        if (trimmed.some(Boolean)) records.push({ line: lines, cells: trimmed });
        return null;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw lineError(
      (records.at(-1)?.line ?? 0) + 1,
      "a quote is not closed where its cell ends",
      'Within quotes, write " as "".',
    );
  }
  return records;
}
