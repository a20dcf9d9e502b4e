import { Cell, type Column, FILE_COLUMN, quoteName, type Table } from "../row.ts";
import type { Connection } from "./connection.ts";
import type { Cursor } from "./cursor.ts";
import type { Planner } from "./planner.ts";
import { SQLITE } from "./sqlite.ts";

/** The offsets in `sqlite3_module`. */
const MODULE = {
  bytes: 100,
  create: 4,
  connect: 8,
  bestIndex: 12,
  disconnect: 16,
  destroy: 20,
  open: 24,
  close: 28,
  filter: 32,
  next: 36,
  isAtEnd: 40,
  column: 44,
  rowId: 48,
};
const VTAB_BYTES = 12;
const CURSOR_BYTES = 4;

/** What an `sqlite3_vtab_cursor` is reading. */
interface Reading {
  address: number;
  cursor?: Cursor;
  isAtEnd: boolean;
}

/** Gives the connection a virtual table for each table. Rows are read only as the query asks for them. */
export function createTables(
  connection: Connection,
  tables: Map<string, Table>,
  planner: Planner,
): void {
  const { sqlite } = connection;
  const byAddress = new Map<number, Table>();
  const readings = new Map<number, Reading>();
  // Each row costs several calls, and nearly all are for the same cursor as the call before.
  let latest: Reading = { address: 0, isAtEnd: true };
  const readingAt = (address: number): Reading => {
    if (latest.address !== address) latest = readings.get(address) as Reading;
    return latest;
  };
  let creating: Table | undefined;

  const connect = (db: number, _: number, _count: number, _args: number, out: number): number => {
    if (!creating) return SQLITE.error;
    const columns = creating.columns.map(definitionOf);
    const schema = sqlite.newText(`CREATE TABLE x (${[...columns, `${FILE_COLUMN} TEXT HIDDEN`]})`);
    const address = sqlite.allocate(VTAB_BYTES);
    byAddress.set(address, creating);
    sqlite.setI32(out, address);
    return sqlite.c.sqlite3_declare_vtab(db, schema);
  };

  const module = sqlite.newStruct(MODULE.bytes, {
    [MODULE.create]: ["iiiiiii", connect],
    [MODULE.connect]: ["iiiiiii", connect],
    [MODULE.disconnect]: ["ii", () => SQLITE.ok],
    [MODULE.destroy]: ["ii", () => SQLITE.ok],
    [MODULE.bestIndex]: [
      "iii",
      (address: number, info: number) => {
        planner.offer(byAddress.get(address) as Table, info);
        return SQLITE.ok;
      },
    ],
    [MODULE.open]: [
      "iii",
      (_: number, out: number) => {
        latest = { address: sqlite.allocate(CURSOR_BYTES), isAtEnd: true };
        readings.set(latest.address, latest);
        sqlite.setI32(out, latest.address);
        return SQLITE.ok;
      },
    ],
    [MODULE.close]: [
      "ii",
      (address: number) => {
        readingAt(address).cursor?.close();
        readings.delete(address);
        sqlite.c.sqlite3_free(address);
        return SQLITE.ok;
      },
    ],
    [MODULE.filter]: [
      "iiiiii",
      (address: number, planId: number, _: number, count: number, args: number) => {
        const reading = readingAt(address);
        const values = Array.from({ length: count }, (_, index) =>
          sqlite.read(sqlite.i32(args + 4 * index), new Cell()),
        );
        reading.cursor?.close();
        reading.cursor = planner.start(planId, values);
        reading.isAtEnd = !reading.cursor.next();
        return SQLITE.ok;
      },
    ],
    [MODULE.next]: [
      "ii",
      (address: number) => {
        const reading = readingAt(address);
        reading.isAtEnd = !reading.cursor?.next();
        return SQLITE.ok;
      },
    ],
    [MODULE.isAtEnd]: ["ii", (address: number) => (readingAt(address).isAtEnd ? 1 : 0)],
    [MODULE.column]: [
      "iiii",
      (address: number, context: number, column: number) => {
        sqlite.result(context, readingAt(address).cursor?.cells[column] as Cell);
        return SQLITE.ok;
      },
    ],
    [MODULE.rowId]: [
      "iii",
      (address: number, out: number) => {
        sqlite.heap.writeBigInt64LE(BigInt(readingAt(address).cursor?.id ?? 0), out);
        return SQLITE.ok;
      },
    ],
  });

  // Without a list of modules to keep, this drops SQLite's own, such as the one for raw pages.
  sqlite.c.sqlite3_drop_modules(connection.handle, 0);
  const moduleName = sqlite.newText("sqlite_files");
  connection.check(sqlite.c.sqlite3_create_module(connection.handle, moduleName, module, 0));
  for (const [name, table] of tables) {
    creating = table;
    connection.execute(`CREATE VIRTUAL TABLE ${quoteName(name)} USING sqlite_files`);
  }
  creating = undefined;
}

function definitionOf({ name, type, isReal, collation }: Column): string {
  const declared = type && { text: "TEXT", number: isReal ? "REAL" : "NUMERIC" }[type];
  return `${quoteName(name)} ${declared ?? ""} COLLATE ${collation ?? "BINARY"}`;
}
