import { Cell } from "../row.ts";
import { Connection } from "./connection.ts";
import { type Cursor, cellsFor, ScanCursor } from "./cursor.ts";
import type { Plan } from "./plan.ts";
import type { Sqlite } from "./sqlite.ts";

/**
 * The used columns of a table that is read again and again, as the inner table of a join is. SQLite
 * builds no index for a virtual table, so without this copy a join would take quadratic time.
 */
export class TableCopy {
  readonly #connection: Connection;
  readonly #plan: Plan;
  readonly #select: string;
  /** Cursors whose statements can be used again. */
  readonly #idle: CopyCursor[] = [];

  constructor(sqlite: Sqlite, plan: Plan) {
    const { used, keys, conditions } = plan;
    const values = used.map((column) => `c${column}`);
    const keyNames = keys.map((index) => `k${index}`);
    // A numeric key finds 7 by '7' and '7' by 7, so it misses no row that the join's own rules match.
    const definitions = [
      "id INTEGER PRIMARY KEY",
      ...values,
      ...keyNames.map((k) => `${k} NUMERIC`),
    ];
    const connection = new Connection(sqlite);
    connection.execute(`PRAGMA journal_mode = OFF; CREATE TABLE copy (${definitions}); BEGIN`);
    const insert = connection.prepare(`INSERT INTO copy VALUES (${definitions.map(() => "?")})`);
    const scan = new ScanCursor(plan, []);
    const columns = [...used, ...keys.map((index) => conditions[index]?.column ?? 0)];
    const row = [new Cell(), ...columns.map((column) => scan.cells[column] as Cell)];
    while (scan.next()) insert.start(row).step();
    scan.close();
    insert.close();
    if (keys.length > 0) connection.execute(`CREATE INDEX keys ON copy (${keyNames})`);
    const where = keyNames.map((name) => `${name} = ?`).join(" AND ") || "true";
    this.#select = `SELECT ${["id", ...values]} FROM copy WHERE ${where}`;
    this.#connection = connection;
    this.#plan = plan;
  }

  /** `values` are those of the plan's conditions. */
  find(values: Cell[]): Cursor {
    const cursor = this.#idle.pop() ?? this.#newCursor();
    cursor.start(this.#plan.keys.map((index) => values[index] as Cell));
    return cursor;
  }

  #newCursor(): CopyCursor {
    const statement = this.#connection.prepare(this.#select);
    const [cells, id] = [cellsFor(this.#plan), new Cell()];
    const cursor: CopyCursor = {
      cells,
      get id() {
        return id.number;
      },
      start: (keys) => void statement.start(keys),
      next: () => {
        if (!statement.step()) return false;
        statement.read(0, id);
        for (const [index, column] of this.#plan.used.entries())
          statement.read(index + 1, cells[column] as Cell);
        return true;
      },
      close: () => void this.#idle.push(cursor),
    };
    return cursor;
  }
}

interface CopyCursor extends Cursor {
  start(keys: Cell[]): void;
}
