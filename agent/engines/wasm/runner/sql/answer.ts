import { STDOUT } from "../../../../../core/base/frames.ts";
import { KiB, MiB } from "../../../../../core/base/units.ts";
import type { SqlValue } from "../../../../../core/model/task/engines/sql.ts";
import type { Guest } from "../../wasip1/call.ts";
import { print } from "../../wasip1/fd-operations.ts";
import { BIG_INTEGER, type Cell, INTEGER, NULL, REAL, TEXT } from "./row.ts";

const HELD_CHARACTERS_MAX = 4 * MiB;
const BATCH_CHARACTERS = 64 * KiB;

/** Writes a query's output. It holds the start back, because the query may yet have to restart. */
export class Answer {
  readonly #guest: Guest;
  readonly #beforeFirstWrite: () => void;
  #text = "";
  #hasWritten = false;

  constructor(guest: Guest, beforeFirstWrite: () => void) {
    this.#guest = guest;
    this.#beforeFirstWrite = beforeFirstWrite;
  }

  get hasWritten(): boolean {
    return this.#hasWritten;
  }

  addLine(line: string): void {
    this.#text += `${line}\n`;
    if (this.#text.length < (this.#hasWritten ? BATCH_CHARACTERS : HELD_CHARACTERS_MAX)) return;
    if (!this.#hasWritten) this.#beforeFirstWrite();
    this.#flush();
  }

  end(line: string): void {
    this.#text += `${line}\n`;
    this.#flush();
  }

  #flush(): void {
    print(this.#guest, STDOUT, Buffer.from(this.#text));
    [this.#text, this.#hasWritten] = ["", true];
  }
}

/** The JSON of a cell's {@link SqlValue}. */
export function jsonOf(cell: Cell): string {
  const { type, number } = cell;
  const json = (value: SqlValue): string => JSON.stringify(value);
  if (type === NULL) return "null";
  if (type === INTEGER) return String(number);
  if (type === TEXT) return json(cell.text());
  if (type === BIG_INTEGER) return json({ Integer: String(cell.big) });
  if (type !== REAL) return json({ Blob: cell.bytes.toString("base64", cell.start, cell.end) });
  if (!Number.isFinite(number)) return json({ Real: number > 0 ? "Infinity" : "-Infinity" });
  return Number.isInteger(number) && Math.abs(number) < 1e21 ? `${number}.0` : String(number);
}
