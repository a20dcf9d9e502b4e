import { basename } from "node:path/posix";
import type { SqlTable, TableFormat } from "../../../../../../core/model/task/engines/sql.ts";
import { invalidQuery } from "../errors.ts";
import type { Files, Listed } from "../files.ts";
import { openBytes, readerOfUtf8 } from "../text/byte-source.ts";
import { looksLikeCsv } from "../text/csv-layout.ts";
import { Lines } from "../text/lines.ts";

const BY_EXTENSION: Record<string, TableFormat> = {
  csv: "csv",
  // A file with this name often has another delimiter, which the reader of CSV finds.
  tsv: "csv",
  jsonl: "jsonl",
  ndjson: "jsonl",
  json: "jsonl",
  log: "log",
  parquet: "parquet",
  sqlite: "sqlite",
  sqlite3: "sqlite",
  db: "sqlite",
};

/** Rotation puts a number or a date, and then `.gz`, after the extension. */
const EXTENSION = /\.([a-z][a-z\d]*)(?:[-._]\d[-\d._T]*)?(?:\.gz)?$/i;

/** The first bytes of files that are often found beside tables. */
const OTHER_KINDS: [start: RegExp, kind: string][] = [
  [/^504b0304/, "a zip archive or an Excel workbook"],
  [/^d0cf11e0/, "an Excel workbook"],
  [/^fd377a58/, "compressed with xz"],
  [/^28b52ffd/, "compressed with zstd"],
  [/^425a683.314159/, "compressed with bzip2"],
];

/** Returns `undefined` for an empty file whose name tells nothing. */
export function formatOf(files: Files, file: Listed, options: SqlTable): TableFormat | undefined {
  const source = openBytes(files, file);
  const start = Buffer.from(source.read().subarray(0, 16));
  source.close();
  const hex = start.toString("hex");
  const [, kind] = OTHER_KINDS.find(([magic]) => magic.test(hex)) ?? [];
  if (kind)
    throw invalidQuery(
      `${file.path} is ${kind}, which a query can't read`,
      "Save it as CSV, plain or gzipped, or give a glob that leaves it out.",
    );
  if (options.Format) return options.Format;
  if (start.toString("latin1") === "SQLite format 3\0") return "sqlite";
  if (hex.startsWith("5041523115")) return "parquet";
  const { Delimiter, Decimal, Header, Columns, Pattern } = options;
  if (Pattern !== undefined) return "log";
  const extension = EXTENSION.exec(basename(file.path).replace(/\.gz$/i, ""))?.[1] ?? "";
  const named = new Map(Object.entries(BY_EXTENSION)).get(extension.toLowerCase());
  if (named && named !== "log") return named;
  if ((Delimiter ?? Decimal ?? Header ?? Columns) !== undefined) return "csv";
  if (named || start.length === 0) return named;
  if (/^\s*\{\s*"/.test(firstText(files, file, options))) return "jsonl";
  return looksLikeCsv(() => new Lines(files, file, options.Encoding, () => {})) ? "csv" : "log";
}

/** Refuses one JSON document over many lines, since each of its lines would be an unreadable row. */
export function checkJsonLines(files: Files, file: Listed, options: SqlTable): void {
  if (!/^\s*(\[\s*[{\]]|\{\s*\n)/.test(firstText(files, file, options))) return;
  throw invalidQuery(
    `${file.path}, line 1: this is one JSON document, and JSON Lines has an object on each line`,
    "Convert it with `jq -c`, or set the table's Format to log and use json_each(group_concat(line, '')).",
  );
}

function firstText(files: Files, file: Listed, { Encoding }: SqlTable): string {
  const source = openBytes(files, file);
  const text = readerOfUtf8(source, Encoding)().toString("utf8", 0, 256);
  source.close();
  return text;
}
