import { outOfMemory } from "../errors.ts";
import { Cell, type Column } from "../row.ts";
import { SQLITE, type Sqlite } from "./sqlite.ts";

const OPEN_FLAGS = { readOnly: 0x1, readWriteCreate: 0x6, uri: 0x40 };

/** An error that SQLite reported, with its own message. */
export class SqliteError extends Error {}

export class Connection {
  readonly sqlite: Sqlite;
  readonly handle: number;

  /** Without a URI, the database is an empty one that spills to a temporary file. */
  constructor(sqlite: Sqlite, uri?: string) {
    const flags = uri ? OPEN_FLAGS.readOnly | OPEN_FLAGS.uri : OPEN_FLAGS.readWriteCreate;
    const name = sqlite.newText(uri ?? "");
    const status = sqlite.c.sqlite3_open_v2(name, sqlite.out, flags, 0);
    this.sqlite = sqlite;
    this.handle = sqlite.i32(sqlite.out);
    sqlite.c.sqlite3_free(name);
    this.check(status);
    // The size of the cache is also that of the runs in which SQLite sorts.
    const cacheKib = Math.floor(Math.min(sqlite.bytesMax / 16 / 1024, 16_384));
    this.execute(`PRAGMA temp_store = FILE; PRAGMA cache_size = -${cacheKib}`);
  }

  execute(sql: string): void {
    const text = this.sqlite.newText(sql);
    this.check(this.sqlite.c.sqlite3_exec(this.handle, text, 0, 0, 0));
    this.sqlite.c.sqlite3_free(text);
  }

  /** Compiles the first statement of the text. Its handle is 0 if the text has none. */
  prepare(sql: string): Statement {
    const { sqlite } = this;
    const text = sqlite.newText(sql);
    const out = sqlite.allocate(8);
    this.check(sqlite.c.sqlite3_prepare_v2(this.handle, text, -1, out, out + 4));
    const statement = new Statement(this, sqlite.i32(out), sqlite.textAt(sqlite.i32(out + 4)));
    for (const at of [text, out]) sqlite.c.sqlite3_free(at);
    return statement;
  }

  /** Returns `undefined` for the usual collation, and for a column of a view. */
  collationOf(table: string, column: string): Column["collation"] {
    const { c, out } = this.sqlite;
    const names = [table, column].map((name) => this.sqlite.newText(name));
    c.sqlite3_table_column_metadata(this.handle, 0, ...names, 0, out, 0, 0, 0);
    for (const name of names) c.sqlite3_free(name);
    const collation = this.sqlite.textAt(this.sqlite.i32(out)).toUpperCase();
    return collation === "NOCASE" || collation === "RTRIM" ? collation : undefined;
  }

  check(status: number): void {
    if (status === SQLITE.ok) return;
    if (status === SQLITE.noMemory) throw outOfMemory(this.sqlite.bytesMax);
    throw new SqliteError(this.sqlite.textAt(this.sqlite.c.sqlite3_errmsg(this.handle)));
  }

  close(): void {
    this.sqlite.c.sqlite3_close_v2(this.handle);
  }
}

export class Statement {
  readonly handle: number;
  /** The text after the statement. */
  readonly tail: string;
  readonly #connection: Connection;
  readonly #sqlite: Sqlite;

  constructor(connection: Connection, handle: number, tail: string) {
    this.#connection = connection;
    this.#sqlite = connection.sqlite;
    this.handle = handle;
    this.tail = tail;
  }

  columns(): { name: string; declaredType: string }[] {
    const { c } = this.#sqlite;
    return Array.from({ length: c.sqlite3_column_count(this.handle) }, (_, index) => ({
      name: this.#sqlite.textAt(c.sqlite3_column_name(this.handle, index)),
      declaredType: this.#sqlite.textAt(c.sqlite3_column_decltype(this.handle, index)),
    }));
  }

  /** Looks through the statement's program, as EXPLAIN lists it. */
  hasOpcode(opcode: string): boolean {
    const { c } = this.#sqlite;
    if (c.sqlite3_stmt_isexplain(this.handle)) return false;
    this.#connection.check(c.sqlite3_stmt_explain(this.handle, 1));
    let isFound = false;
    for (const cell = new Cell(); !isFound && this.step(); )
      isFound = this.read(1, cell).text() === opcode;
    c.sqlite3_reset(this.handle);
    this.#connection.check(c.sqlite3_stmt_explain(this.handle, 0));
    return isFound;
  }

  /** Rewinds the statement, and gives it new parameters. */
  start(parameters: Cell[]): this {
    this.#sqlite.c.sqlite3_reset(this.handle);
    for (const [index, cell] of parameters.entries())
      this.#connection.check(this.#sqlite.bind(this.handle, index + 1, cell));
    return this;
  }

  /** Returns false after the last row. */
  step(): boolean {
    const status = this.#sqlite.c.sqlite3_step(this.handle);
    if (status === SQLITE.row) return true;
    if (status !== SQLITE.done) this.#connection.check(status);
    return false;
  }

  read(column: number, cell: Cell): Cell {
    return this.#sqlite.read(this.#sqlite.c.sqlite3_column_value(this.handle, column), cell);
  }

  close(): void {
    this.#sqlite.c.sqlite3_finalize(this.handle);
  }
}
