import { RunError } from "../../../../../core/base/failure.ts";
import { DEFAULT_MAX_ROWS, type SqlEnd, type SqlHead } from "../../../../../core/model/task/engines/sql.ts";
import type { QueryRequest } from "../../runner-protocol.ts";
import { GuestExit } from "../../wasip1/abi.ts";
import { fatalIfDiskFull } from "../../wasip1/disk-quota.ts";
import type { Session } from "../session.ts";
import { Answer, jsonOf } from "./answer.ts";
import { Restart } from "./errors.ts";
import { Files } from "./files.ts";
import { Cell, type Table } from "./row.ts";
import { Connection, SqliteError, type Statement } from "./sqlite/connection.ts";
import { Sqlite } from "./sqlite/sqlite.ts";
import { Vfs } from "./sqlite/vfs.ts";
import { createTables } from "./sqlite/virtual-tables.ts";
import { explain, prepareQuery } from "./statement.ts";
import { openTable } from "./tables/open-table.ts";
import { Unreadable } from "./tables/unreadable.ts";

/** Runs a query and prints its answer. It ends by throwing, as a WASI module's exit does. */
export async function runQuery({ request, wasi }: Session, query: QueryRequest): Promise<never> {
  const files = new Files(wasi.guest);
  const unreadable = new Unreadable();
  const tables = new Map<string, Table>();
  const survey = (): boolean => [...tables.values()].filter((table) => table.survey?.()).length > 0;
  try {
    for (const [name, options] of Object.entries(query.Tables))
      tables.set(name, await openTable(name, options, { files, unreadable }));
    for (;;) {
      const answer = new Answer(wasi.guest, () => {
        if (survey()) throw new Restart();
      });
      try {
        const sqlite = new Sqlite(request.memoryBytesMax);
        new Vfs(sqlite, files);
        const connection = new Connection(sqlite);
        connection.execute(`PRAGMA soft_heap_limit = ${Math.floor(sqlite.bytesMax / 2)}`);
        createTables(connection, tables);
        const Rows = addRows(prepareQuery(connection, query.Query), answer, query.MaxRows);
        answer.addLine(JSON.stringify({ Rows, Unreadable: unreadable.summary() } satisfies SqlEnd));
        answer.flush();
        throw new GuestExit(0);
      } catch (error) {
        if (!(error instanceof Restart || error instanceof SqliteError)) throw error;
        // A key of a JSON Lines file may first appear below the rows that were sampled.
        if (error instanceof SqliteError && !(/^no such column/.test(error.message) && survey()))
          throw explain(error, tables);
        files.closeAll();
      }
    }
  } catch (error) {
    throw fatalIfDiskFull(error);
  } finally {
    files.closeAll();
  }
}

function addRows(statement: Statement, answer: Answer, rowsMax = DEFAULT_MAX_ROWS): number {
  const Columns = statement.columns().map(({ name }) => name);
  answer.addLine(JSON.stringify({ Columns } satisfies SqlHead));
  const cell = new Cell();
  let count = 0;
  while (statement.step()) {
    if (++count > rowsMax)
      throw new RunError(
        "InvalidQuery",
        `The query has more than ${rowsMax} rows`,
        "Summarise them with GROUP BY, add a LIMIT, or raise MaxRows.",
      );
    answer.addLine(`[${Columns.map((_, at) => jsonOf(statement.read(at, cell)))}]`);
  }
  return count;
}
