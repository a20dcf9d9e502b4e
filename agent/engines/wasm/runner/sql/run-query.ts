import { RunError } from "../../../../../core/base/failure.ts";
import {
  DEFAULT_MAX_ROWS,
  type SqlEnd,
  type SqlHead,
  type SqlParams,
} from "../../../../../core/model/task/engines/sql.ts";
import { GuestExit } from "../../wasip1/abi.ts";
import { fatalIfDiskFull } from "../../wasip1/disk-quota.ts";
import type { Session } from "../session.ts";
import { Answer, jsonOf } from "./answer.ts";
import { Databases } from "./database/database-table.ts";
import { Restart } from "./errors.ts";
import { changedWhileRead, Files } from "./files.ts";
import { defineQuantiles } from "./functions/quantiles.ts";
import { Cell, type Table } from "./row.ts";
import { Connection, SqliteError, type Statement } from "./sqlite/connection.ts";
import { CannotOrder } from "./sqlite/grouped-cursor.ts";
import { Planner } from "./sqlite/planner.ts";
import { Sqlite } from "./sqlite/sqlite.ts";
import { Vfs } from "./sqlite/vfs.ts";
import { createTables } from "./sqlite/virtual-tables.ts";
import { explain, missingIn, prepareQuery } from "./statement.ts";
import { openNodeTable } from "./tables/node-table.ts";
import { openTable, type TableContext } from "./tables/open-table.ts";
import { Unreadable } from "./tables/unreadable.ts";

const DATE_FUNCTION = /\b(date|time|datetime|julianday|unixepoch|strftime|timediff)\s*\(/i;

type Tables = Map<string, Table>;

/** Runs a query and prints its answer. It ends by throwing, as a WASI module's exit does. */
export async function runQuery({ request, wasi }: Session, query: SqlParams): Promise<never> {
  const files = new Files(wasi.guest);
  const { memoryBytesMax } = request;
  const context = {
    files,
    unreadable: new Unreadable(),
    hasDateFunction: DATE_FUNCTION.test(query.Query),
    databases: new Databases(files),
    memoryBytesMax,
  };
  const tables: Tables = new Map();
  const shortcuts = { mayOrder: true, mayGroup: /\bgroup\s+by\b/i.test(query.Query) };
  try {
    for (;;) {
      // An error unwinds through SQLite's own frames, so each attempt has a new instance.
      const sqlite = new Sqlite(memoryBytesMax);
      const planner = new Planner(sqlite, shortcuts);
      const answer = new Answer(wasi.guest, () => {
        const hasLearned = survey(tables);
        if (planner.mayFailToOrder) throw new CannotOrder();
        if (hasLearned) throw new Restart();
      });
      try {
        const statement = await prepare(sqlite, planner, query, tables, context);
        if (query.CompileOnly) throw new GuestExit(0);
        const Rows = addRows(statement, answer, query.MaxRows);
        const unreadable = context.unreadable.summary();
        answer.end(
          JSON.stringify({
            Rows,
            Unreadable: unreadable,
            Types: foundTypes(tables),
          } satisfies SqlEnd),
        );
        throw new GuestExit(0);
      } catch (error) {
        if (error instanceof SqliteError && !findMissing(error, tables))
          throw explain(error, tables);
        if (!(error instanceof Restart || error instanceof SqliteError)) throw error;
        if (answer.hasWritten) throw changedWhileRead(error.message);
        if (error instanceof CannotOrder) shortcuts.mayOrder = false;
        files.closeScans();
      }
    }
  } catch (error) {
    throw fatalIfDiskFull(error);
  } finally {
    files.closeAll();
  }
}

async function prepare(
  sqlite: Sqlite,
  planner: Planner,
  query: SqlParams,
  tables: Tables,
  context: TableContext,
): Promise<Statement> {
  context.databases.vfs = new Vfs(sqlite, context.files);
  for (const [name, options] of Object.entries(query.Tables))
    if (!tables.has(name)) tables.set(name, await openTable(name, options, context));
  const connection = new Connection(sqlite);
  connection.execute(`PRAGMA soft_heap_limit = ${Math.floor(sqlite.bytesMax / 2)}`);
  defineQuantiles(connection);
  if (/regexp/i.test(query.Query)) (await import("./functions/regexp.ts")).defineRegexp(connection);
  createTables(connection, tables, planner);
  const statement = prepareQuery(connection, query.Query);
  planner.needsRowIds = statement.hasOpcode("Rowid");
  return statement;
}

function foundTypes(tables: Tables): SqlEnd["Types"] {
  const found = [...tables].flatMap(
    ([Table, table]) => table.foundTypes?.().map((each) => ({ Table, ...each })) ?? [],
  );
  return found.length > 0 ? found : undefined;
}

function survey(tables: Tables): boolean {
  return [...tables.values()].filter((table) => table.survey?.()).length > 0;
}

/** Returns true if the table or column that SQLite missed may be there at the next attempt. */
function findMissing(error: SqliteError, tables: Tables): boolean {
  const { kind, name } = missingIn(error);
  // A key of a JSON Lines file may first appear below the rows that were sampled.
  if (kind === "column")
    return (
      survey(tables) ||
      [...tables.values()].some((table) => table.allowColumn?.(name.replace(/^\w+\./, "")))
    );
  const table = kind === "table" && !tables.has(name) && openNodeTable(name);
  if (table) tables.set(name, table);
  return Boolean(table);
}

function addRows(statement: Statement, answer: Answer, rowsMax = DEFAULT_MAX_ROWS): number {
  const Columns = statement.columns().map(({ name }) => name);
  answer.addLine(JSON.stringify({ Columns } satisfies SqlHead));
  const cell = new Cell();
  let count = 0;
  while (statement.step()) {
    if (++count > rowsMax)
      throw new RunError(
        "OutputLimit",
        `The query has more than ${rowsMax} rows`,
        "Summarise them with GROUP BY, add a LIMIT, or raise MaxRows.",
      );
    answer.addLine(`[${Columns.map((_, at) => jsonOf(statement.read(at, cell)))}]`);
  }
  return count;
}
