import { RunError } from "../../../../../../core/base/failure.ts";
import type { SqlTable, TableFormat } from "../../../../../../core/model/task/engines/sql.ts";
import { type Databases, DatabaseTable } from "../database/database-table.ts";
import { invalidQuery } from "../errors.ts";
import type { Files, Listed } from "../files.ts";
import type { Table } from "../row.ts";
import { findLayout } from "../text/csv-layout.ts";
import { CsvRecords } from "../text/csv-records.ts";
import { JsonRecords } from "../text/json-records.ts";
import { Lines, type OnUnreadable } from "../text/lines.ts";
import { checkJsonLines, formatOf } from "./format.ts";
import { LogTable } from "./log-table.ts";
import { ResultsTable } from "./results-table.ts";
import type { TextSource } from "./text-file.ts";
import { type TextContext, TextTable } from "./text-table.ts";

export interface TableContext extends TextContext {
  files: Files;
  databases: Databases;
  memoryBytesMax: number;
}

/** The formats whose files can be in one table. */
const RECORD_FORMATS: TableFormat[] = ["csv", "tsv", "jsonl"];

/** Finds a table's files and columns. A library is loaded only for a table that needs it. */
export async function openTable(
  name: string,
  options: SqlTable,
  context: TableContext,
): Promise<Table> {
  const { files, unreadable } = context;
  const formats = formatsOf(name, options, files);
  const listed = [...formats.keys()];
  const [format] = formats.values();
  const filled = listed.filter(({ size }) => size > 0);
  if (format === "results") return new ResultsTable(files, listed);
  if (format === "sqlite") return new DatabaseTable(name, options, filled, context.databases);
  if (format === "parquet") {
    const { ParquetTable } = await import("../parquet/parquet-table.ts");
    return new ParquetTable(files, filled, context.memoryBytesMax);
  }
  if (format !== "log") {
    const sources = [...formats].flatMap(
      ([file, own]) => recordsIn(files, file, own, options) ?? [],
    );
    return new TextTable(sources, options, context);
  }
  if (options.Pattern === undefined)
    return new LogTable(files, listed, options.Encoding, unreadable);
  const split = (await import("../text/pattern-records.ts")).splitterFor(options.Pattern);
  const sources = listed.map((file) => ({
    ...linesIn(files, file, options),
    allowsBadBytes: true,
    split,
  }));
  return new TextTable(sources, options, context);
}

function formatsOf(name: string, options: SqlTable, files: Files): Map<Listed, TableFormat> {
  const all = files.list(options.Path);
  if (all.length === 0)
    throw new RunError(
      "InputMissing",
      `No file matches ${options.Path}`,
      `Check the path of the table ${name}.`,
    );
  const paths = new Set(all.map(({ path }) => path));
  const formats = new Map<Listed, TableFormat>();
  for (const file of all) {
    const [, database] = /^(.*)-(?:wal|shm|journal)$/s.exec(file.path) ?? [];
    const format = database && paths.has(database) ? undefined : formatOf(files, file, options);
    if (!format) continue;
    const [[first, firstFormat] = [file, format]] = formats;
    if (
      format !== firstFormat &&
      ![format, firstFormat].every((each) => RECORD_FORMATS.includes(each))
    )
      throw invalidQuery(
        `${first.path} has the format ${firstFormat}, and ${file.path} has the format ${format}`,
        `Give the table ${name} a glob that matches one kind of file, or set its Format.`,
      );
    formats.set(file, format);
  }
  return formats;
}

function linesIn(files: Files, file: Listed, { Encoding }: SqlTable): Omit<TextSource, "split"> {
  const openLines = (onUnreadable: OnUnreadable): Lines =>
    new Lines(files, file, Encoding, onUnreadable);
  return { ...file, openLines, allowsBadBytes: Encoding !== undefined };
}

function recordsIn(
  files: Files,
  file: Listed,
  format: TableFormat,
  options: SqlTable,
): TextSource | undefined {
  const source = linesIn(files, file, options);
  if (format === "jsonl") {
    checkJsonLines(files, file, options);
    return { ...source, split: (lines) => new JsonRecords(lines) };
  }
  const layout = findLayout(file.path, options, () => source.openLines(() => {}));
  return (
    layout && {
      ...source,
      delimiter: layout.delimiter,
      split: (lines) => new CsvRecords(lines, layout),
    }
  );
}
