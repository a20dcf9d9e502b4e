import type { Condition, OrderTerm, Table } from "../row.ts";
import type { Sqlite } from "./sqlite.ts";

/** The offsets in `sqlite3_index_info`, and in the items of its arrays. */
const INFO = {
  constraintCount: 0,
  constraints: 4,
  orderCount: 8,
  order: 12,
  usages: 16,
  planId: 20,
  isOrdered: 32,
  cost: 40,
  rows: 48,
  usedColumns: 64,
};
const CONSTRAINT = { bytes: 12, column: 0, operator: 4, isUsable: 5 };
const ORDER_TERM = { bytes: 8, column: 0, isDescending: 4 };
const USAGE_BYTES = 8;

const OPERATORS: Record<number, Condition["operator"]> = {
  2: "=",
  4: ">",
  8: "<=",
  16: "<",
  32: ">=",
};

/** One way to read a table, which SQLite may choose. */
export interface Plan {
  table: Table;
  /** The columns that are read. The index after the table's last column stands for the file. */
  used: number[];
  /** The comparisons whose values a scan is given. */
  conditions: Omit<Condition, "value">[];
  /** Which of the conditions are equalities that a join may look rows up by. */
  keys: number[];
  /** The order in which the scan has promised to give its rows. */
  order?: OrderTerm[];
  /** The table gives that order itself. */
  isIndexed?: boolean;
}

export function planScan(sqlite: Sqlite, table: Table, info: number, planId: number): Plan {
  const { c } = sqlite;
  const mask = sqlite.heap.readBigUInt64LE(info + INFO.usedColumns);
  // The last bit stands for all further columns.
  const used = [...table.columns.keys(), table.columns.length].filter(
    (column) => (mask >> BigInt(Math.min(column, 63))) & 1n,
  );
  const plan: Plan = { table, used, conditions: [], keys: [] };
  for (let index = 0; index < sqlite.i32(info + INFO.constraintCount); index++) {
    const at = sqlite.i32(info + INFO.constraints) + index * CONSTRAINT.bytes;
    const column = sqlite.i32(at + CONSTRAINT.column);
    const operator = OPERATORS[sqlite.heap[at + CONSTRAINT.operator] ?? 0];
    if (!operator || column < 0 || !sqlite.heap[at + CONSTRAINT.isUsable]) continue;
    // SQLite would start a scan for each value of an IN list.
    if (c.sqlite3_vtab_in(info, index, -1)) continue;
    if (sqlite.textAt(c.sqlite3_vtab_collation(info, index)) !== "BINARY") continue;
    const isConstant = c.sqlite3_vtab_rhs_value(info, index, sqlite.out) === 0;
    if (operator === "=" && !isConstant) plan.keys.push(plan.conditions.length);
    const position = plan.conditions.push({ column, operator });
    sqlite.setI32(sqlite.i32(info + INFO.usages) + index * USAGE_BYTES, position);
  }
  // A plan with conditions must not look cheaper, or SQLite would scan once for each side of an OR.
  const rows = plan.keys.length > 0 ? 10 : Math.max(table.rowsEstimate, 100);
  sqlite.heap.writeDoubleLE(rows, info + INFO.cost);
  sqlite.heap.writeBigInt64LE(BigInt(Math.ceil(rows)), info + INFO.rows);
  sqlite.setI32(info + INFO.planId, planId);
  return plan;
}

/** The columns of a GROUP BY or an ORDER BY that SQLite would like the rows sorted by. */
export function wantedOrder(sqlite: Sqlite, table: Table, info: number): OrderTerm[] | undefined {
  const order = Array.from({ length: sqlite.i32(info + INFO.orderCount) }, (_, index) => {
    const at = sqlite.i32(info + INFO.order) + index * ORDER_TERM.bytes;
    return {
      column: sqlite.i32(at + ORDER_TERM.column),
      isDescending: sqlite.heap[at + ORDER_TERM.isDescending] !== 0,
    };
  });
  const isForDistinct = sqlite.c.sqlite3_vtab_distinct(info) > 1;
  const isPlain = order.every(({ column }) => column >= 0 && !table.columns[column]?.collation);
  return order.length > 0 && isPlain && !isForDistinct ? order : undefined;
}

export function acceptOrder(sqlite: Sqlite, info: number): void {
  sqlite.setI32(info + INFO.isOrdered, 1);
}
