import type * as z from "zod";
import { quote } from "../../base/messages.ts";
import { MiB } from "../../base/units.ts";
import {
  GIVEN_TYPES,
  type SqlParams,
  type SqlTable,
  TABLE_FORMATS,
} from "../../model/task/engines/sql.ts";
import type { Task } from "../../model/task/task.ts";
import {
  addProblem,
  boundedList,
  either,
  fields,
  freeTextMap,
  integer,
  isMap,
  oneOf,
  text,
  textMap,
} from "./fields.ts";
import { checkScript } from "./script-schema.ts";

/** SQLite starts with 8 MiB, and sorts in a part of the rest. */
const MEMORY_BYTES_MIN = 16 * MiB;

const path = text().transform((value, context) =>
  value.startsWith("/")
    ? value
    : addProblem(
        context,
        `${quote(value)} is not an absolute path`,
        "Write it like /var/lib/sensors/*.csv.",
      ),
);

const delimiter = text(8).transform((value, context) => {
  const character = /^(tab|\\t)$/i.test(value) ? "\t" : value;
  if (/^[\t -!#-~]$/.test(character)) return character;
  const hint = 'Give one ASCII character, such as ";", or the word tab.';
  return addProblem(context, `${quote(value)} can't separate fields`, hint);
});

const table: z.ZodType<SqlTable> = fields({
  Path: path.describe("A file, a directory or a glob among the inputs"),
  Format: oneOf(TABLE_FORMATS).optional().describe("By default, the file's name or content tells"),
  Delimiter: delimiter.optional().describe("The character between the fields of a CSV file"),
  Decimal: oneOf([".", ","]).optional().describe("The decimal mark of a CSV file"),
  Header: integer(0, 1000).optional().describe("The line that names the columns, or 0 for none"),
  Columns: boundedList(text(256), 1, 1000)
    .optional()
    .describe("The names of the columns of files without a header"),
  Types: freeTextMap(oneOf(GIVEN_TYPES))
    .transform((types) => (Object.keys(types).length > 0 ? types : undefined))
    .describe("The type of a column, by its name: text, number or real"),
  Encoding: text(64).optional().describe("The encoding of text files, if it is not UTF-8"),
  Pattern: text()
    .optional()
    .describe("A regular expression whose named groups are a log's columns"),
  Table: text(256).optional().describe("The table or view in an SQLite database"),
});

export const sqlTables: z.ZodType<Record<string, SqlTable>> = textMap(
  /^(?!sqlite_)[\p{L}_][\p{L}\p{N}_]{0,63}$/iu,
  "Name a table with letters, digits and underscores, like readings.",
  either(
    isMap,
    table,
    path.transform((Path) => ({ Path })),
  ),
);

export const sqlStatement: z.ZodType<string> = text(32_768);

export const sqlParams: z.ZodType<SqlParams> = fields({
  Query: sqlStatement.describe("One SELECT statement, in SQLite's dialect"),
  Tables: sqlTables.describe("The path or the options of each table, by its name"),
  MaxRows: integer(1, 1_000_000_000).optional().describe("The query fails if it has more rows"),
});

export function checkSql(task: Task, context: z.RefinementCtx): void {
  checkScript(task, context, MEMORY_BYTES_MIN);
}
