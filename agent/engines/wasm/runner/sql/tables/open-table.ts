import type { SqlTable, TableFormat } from "../../../../../../core/model/task/engines/sql.ts";
import { invalidQuery } from "../errors.ts";
import type { Files, Listed } from "../files.ts";
import type { Table } from "../row.ts";
import { findLayout } from "../text/csv-layout.ts";
import { CsvRecords } from "../text/csv-records.ts";
import { JsonRecords } from "../text/json-records.ts";
import { Lines, type OnUnreadable } from "../text/lines.ts";
import { ResultsTable } from "./results-table.ts";
import type { TextSource } from "./text-file.ts";
import { TextTable } from "./text-table.ts";
import type { Unreadable } from "./unreadable.ts";

export interface TableContext {
  files: Files;
  unreadable: Unreadable;
}

export async function openTable(name: string, options: SqlTable, context: TableContext): Promise<Table> {
  const { files, unreadable } = context;
  const listed = files.list(options.Path);
  if (listed.length === 0) throw invalidQuery(`No file matches ${options.Path}`, `Check the path of the table ${name}.`);
  if (options.Format === "results") return new ResultsTable(files, listed);
  const sources = listed.flatMap((file) => textSource(files, file, options.Format ?? (/\.(jsonl?|ndjson)/.test(file.path) ? "jsonl" : "csv"), options) ?? []);
  return new TextTable(sources, options, unreadable);
}

function textSource(files: Files, file: Listed, format: TableFormat, options: SqlTable): TextSource | undefined {
  const openLines = (onUnreadable: OnUnreadable): Lines => new Lines(files, file, options.Encoding, onUnreadable);
  const source = { ...file, openLines, allowsBadBytes: options.Encoding !== undefined };
  if (format === "jsonl") return { ...source, split: (lines) => new JsonRecords(lines) };
  const layout = findLayout(file.path, options, () => openLines(() => {}));
  return layout && { ...source, delimiter: layout.delimiter, split: (lines) => new CsvRecords(lines, layout) };
}
