import { MiB } from "../../../../../../core/base/units.ts";
import type { Cell, Table } from "../row.ts";
import { type Cursor, ScanCursor } from "./cursor.ts";
import { CannotOrder, GroupedCursor, groupedRowBytes } from "./grouped-cursor.ts";
import { acceptOrder, type Plan, planScan, wantedOrder } from "./plan.ts";
import type { Sqlite } from "./sqlite.ts";
import { TableCopy } from "./table-copy.ts";

const GROUPED_BYTES_MAX = 256 * MiB;
/** The part of the task's memory that grouped rows may take. */
const GROUPED_RATIO = 1 / 3;

export interface Shortcuts {
  /** Scans may promise an order, which spares SQLite a sort. */
  mayOrder: boolean;
  /** They may also gather their rows in memory for that, which pays off only for a GROUP BY. */
  mayGroup: boolean;
}

/** Offers SQLite ways to read the tables, and starts the ones that it chooses. */
export class Planner {
  /** A row's ID is its position, so a scan may skip or reorder rows only if the statement uses no IDs. */
  needsRowIds = true;
  readonly #sqlite: Sqlite;
  readonly #plans: Plan[] = [];
  readonly #started = new Set<Plan>();
  readonly #copies = new Map<Plan, TableCopy>();
  readonly #mayOrder: boolean;
  #groupedBytesLeft: number;

  constructor(sqlite: Sqlite, { mayOrder, mayGroup }: Shortcuts) {
    const bytesMax = Math.floor(Math.min(sqlite.bytesMax * GROUPED_RATIO, GROUPED_BYTES_MAX));
    this.#sqlite = sqlite;
    this.#mayOrder = mayOrder;
    this.#groupedBytesLeft = mayGroup ? bytesMax : 0;
  }

  /** Whether a scan may yet throw {@link CannotOrder}. */
  get mayFailToOrder(): boolean {
    return this.#plans.some(({ order }) => order);
  }

  /** Answers `xBestIndex`. */
  offer(table: Table, info: number): void {
    const plan = planScan(this.#sqlite, table, info, this.#plans.length);
    const order = wantedOrder(this.#sqlite, table, info);
    this.#plans.push(plan);
    if (!order || !this.#mayOrder || plan.keys.length > 0) return;
    // Reading a whole table through an index is slower than grouping it.
    const fits = table.rowsEstimate * groupedRowBytes(plan, order) < this.#groupedBytesLeft;
    plan.isIndexed = !fits && table.hasIndexFor?.(order);
    if (!fits && !plan.isIndexed) return;
    plan.order = order;
    acceptOrder(this.#sqlite, info);
  }

  /** The first scan reads the files, and only a plan that is run again pays for a copy. */
  start(planId: number, values: Cell[]): Cursor {
    const plan = this.#plans[planId] as Plan;
    const isFirst = !this.#started.has(plan);
    this.#started.add(plan);
    if (plan.order && (!isFirst || this.needsRowIds)) throw new CannotOrder();
    if (!isFirst) {
      const copy = this.#copies.get(plan) ?? new TableCopy(this.#sqlite, plan);
      this.#copies.set(plan, copy);
      return copy.find(values);
    }
    const conditions = plan.conditions.map((each, at) => ({ ...each, value: values[at] as Cell }));
    const scan = new ScanCursor(plan, this.needsRowIds ? [] : conditions);
    if (!plan.order || plan.isIndexed) return scan;
    const grouped = new GroupedCursor(scan, plan, plan.order, this.#groupedBytesLeft);
    this.#groupedBytesLeft -= grouped.usedBytes;
    this.#sqlite.lowerLimit(grouped.usedBytes);
    return grouped;
  }
}
