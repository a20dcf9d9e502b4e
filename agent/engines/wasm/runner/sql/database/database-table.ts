import { listSome, quote } from "../../../../../../core/base/messages.ts";
import { nameKey, type SqlTable } from "../../../../../../core/model/task/engines/sql.ts";
import { invalidQuery } from "../errors.ts";
import type { Files, Listed } from "../files.ts";
import {
  BLOB,
  Cell,
  type Column,
  ColumnUnion,
  type Condition,
  type OrderTerm,
  quoteName,
  type Rows,
  type Scan,
  type ScanRequest,
  scanInTurn,
  type Table,
  TEXT,
} from "../row.ts";
import { type Connection, SqliteError } from "../sqlite/connection.ts";
import type { Vfs } from "../sqlite/vfs.ts";
import { Snapshot } from "./snapshot.ts";

const TYPICAL_ROW_BYTES = 50;
/** The byte of a database's header that is 2 or 3 for UTF-16. The Wasm build has only UTF-8. */
const ENCODING_OFFSET = 59;

/** The databases of one query. Tables of the same file share its snapshot. */
export class Databases {
  /** A query that restarts has a new one. */
  vfs: Vfs | undefined;
  readonly #files: Files;
  readonly #snapshots = new Map<string, Snapshot>();

  constructor(files: Files) {
    this.#files = files;
  }

  connect(listed: Listed): Connection {
    const snapshot =
      this.#snapshots.get(listed.path) ??
      this.#files.lasting(() => new Snapshot(this.#files, listed));
    this.#snapshots.set(listed.path, snapshot);
    const encoding = Buffer.alloc(1);
    snapshot.read(encoding, ENCODING_OFFSET);
    if (encoding[0] === 2 || encoding[0] === 3)
      throw invalidQuery(
        `${listed.path} is a UTF-16 database, which a query can't read`,
        "Convert it to UTF-8: sqlite3 old.db .dump | sqlite3 new.db",
      );
    return (this.vfs as Vfs).connect(snapshot);
  }

  /** Returns true if some rows that were read may be out of date. */
  secure(): boolean {
    return [...this.#snapshots.values()].filter((snapshot) => snapshot.secure()).length > 0;
  }
}

interface Source extends Listed {
  table: string;
  /** The source's own columns, by the index of the table's. */
  columns: Map<number, Column>;
}

/** One table or view of each of some SQLite databases. */
export class DatabaseTable implements Table {
  readonly columns: Column[];
  readonly rowsEstimate: number;
  readonly #databases: Databases;
  readonly #sources: Source[];

  constructor(name: string, options: SqlTable, listed: Listed[], databases: Databases) {
    const union = new ColumnUnion();
    this.#databases = databases;
    this.#sources = listed.map((file) =>
      naming(file, () => {
        const connection = databases.connect(file);
        const table = chooseTable(connection, file, options.Table, name);
        const statement = connection.prepare(`SELECT * FROM ${quoteName(table)}`);
        const own = statement.columns().map(({ name, declaredType }) => ({
          name,
          ...typeOf(declaredType),
          collation: connection.collationOf(table, name),
        }));
        statement.close();
        connection.close();
        return { ...file, table, columns: union.add(own) };
      }),
    );
    this.columns = union.columns;
    this.rowsEstimate = listed.reduce((sum, { size }) => sum + size, 0) / TYPICAL_ROW_BYTES;
  }

  survey(): boolean {
    return this.#databases.secure();
  }

  hasIndexFor(order: OrderTerm[]): boolean {
    const [source, ...others] = this.#sources;
    if (!source || others.length > 0) return false;
    return naming(source, () => {
      const connection = this.#databases.connect(source);
      const statement = connection.prepare(
        `SELECT * FROM ${quoteName(source.table)} ${orderBy(source, order)}`,
      );
      const sorts = statement.hasOpcode("SorterOpen") || statement.hasOpcode("OpenEphemeral");
      statement.close();
      connection.close();
      return !sorts;
    });
  }

  scan(request: ScanRequest): Scan {
    return scanInTurn(this.#sources, (source) =>
      naming(source, () => this.#rowsOf(source, request)),
    );
  }

  #rowsOf(source: Source, { used, cells, conditions, order }: ScanRequest): Rows {
    // The database can use its indexes for the comparisons that need no conversion.
    const passed = conditions.filter((each) => fits(each, this.columns[each.column]));
    const where = passed.map(
      ({ column, operator }) => `${nameIn(source, column)} ${operator} ? COLLATE BINARY`,
    );
    const connection = this.#databases.connect(source);
    const statement = connection
      .prepare(
        `SELECT ${[...used.map((column) => nameIn(source, column)), 1]} FROM ${quoteName(source.table)} WHERE ${[...where, 1].join(" AND ")} ${order ? orderBy(source, order) : ""}`,
      )
      .start(passed.map(({ value }) => value));
    const step = (): boolean => statement.step();
    return {
      next() {
        if (!naming(source, step)) return false;
        for (let at = 0; at < used.length; at++)
          statement.read(at, cells[used[at] as number] as Cell);
        return true;
      },
      close() {
        statement.close();
        connection.close();
      },
    };
  }
}

function nameIn({ columns }: Source, column: number): string {
  const own = columns.get(column);
  return own ? quoteName(own.name) : "NULL";
}

function orderBy(source: Source, order: OrderTerm[]): string {
  return `ORDER BY ${order.map(({ column, isDescending }) => `${nameIn(source, column)} COLLATE BINARY ${isDescending ? "DESC" : ""}`)}`;
}

function fits({ value }: Condition, column: Column | undefined): boolean {
  return value.type !== BLOB && column?.type === (value.type === TEXT ? "text" : "number");
}

/** Follows SQLite's rules for a column's affinity. */
function typeOf(declared: string): Pick<Column, "type" | "isReal"> {
  if (/INT/i.test(declared)) return { type: "number" };
  if (/CHAR|CLOB|TEXT/i.test(declared)) return { type: "text" };
  if (/BLOB|^(ANY)?$/i.test(declared)) return {};
  return { type: "number", isReal: /REAL|FLOA|DOUB/i.test(declared) };
}

function chooseTable(
  connection: Connection,
  { path }: Listed,
  given: string | undefined,
  name: string,
): string {
  const statement = connection.prepare(
    "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'",
  );
  const names: string[] = [];
  while (statement.step()) names.push(statement.read(0, new Cell()).text());
  statement.close();
  const found = [...names, "sqlite_schema"].find(
    (each) => nameKey(each) === nameKey(given ?? name),
  );
  const chosen = found ?? (given === undefined && names.length === 1 ? names[0] : undefined);
  if (chosen !== undefined) return chosen;
  throw invalidQuery(
    `${path} has no table ${quote(given ?? name)}`,
    names.length > 0
      ? `Set the table's Table to one of: ${listSome(names, 20)}.`
      : "The database is empty.",
  );
}

/** Puts the file's name in SQLite's errors. */
function naming<T>({ path }: Listed, use: () => T): T {
  try {
    return use();
  } catch (error) {
    if (!(error instanceof SqliteError)) throw error;
    throw invalidQuery(
      `${path} can't be read: ${error.message}`,
      "Check the file with sqlite3's PRAGMA integrity_check, or give a glob that leaves it out.",
    );
  }
}
