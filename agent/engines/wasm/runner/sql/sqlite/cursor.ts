import { Cell, type Condition, type Scan } from "../row.ts";
import type { Plan } from "./plan.ts";

/** The rows that SQLite is reading. A row has the same `id` in every scan of its table. */
export interface Cursor {
  readonly cells: Cell[];
  readonly id: number;
  next(): boolean;
  close(): void;
}

export function cellsFor({ table }: Plan): Cell[] {
  return Array.from({ length: table.columns.length + 1 }, () => new Cell());
}

/** Reads a table's files from their start. */
export class ScanCursor implements Cursor {
  readonly cells: Cell[];
  id = 0;
  readonly #scan: Scan;
  readonly #fileCell: Cell | undefined;
  #file: string | undefined;

  constructor(plan: Plan, conditions: Condition[]) {
    const fileColumn = plan.table.columns.length;
    this.cells = cellsFor(plan);
    this.#fileCell = plan.used.includes(fileColumn) ? this.cells[fileColumn] : undefined;
    this.#scan = plan.table.scan({
      used: plan.used.filter((column) => column < fileColumn),
      cells: this.cells,
      order: plan.isIndexed ? plan.order : undefined,
      conditions: conditions.filter(({ column }) => column < fileColumn),
    });
  }

  next(): boolean {
    if (!this.#scan.next()) return false;
    this.id++;
    if (this.#fileCell && this.#file !== this.#scan.file) {
      this.#file = this.#scan.file;
      this.#fileCell.set(this.#file);
    }
    return true;
  }

  close(): void {
    this.#scan.close();
  }
}
