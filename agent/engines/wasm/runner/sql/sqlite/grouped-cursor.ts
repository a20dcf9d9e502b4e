import { Restart } from "../errors.ts";
import { BIG_INTEGER, BLOB, Cell, INTEGER, NULL, type OrderTerm, REAL, TEXT } from "../row.ts";
import type { Cursor } from "./cursor.ts";
import type { Plan } from "./plan.ts";

/** With more groups, each has few rows, and SQLite's sort is about as fast. */
const GROUPS_MAX = 16_384;
/** A row starts with the offset of the next row of its group. A value starts with its type. */
const LINK_BYTES = 4;
const VALUE_BYTES = 9;
/** A group's rows lie together in blocks, which the processor's cache makes much faster to read. */
const BLOCK_BYTES_MAX = 2048;
/** A large buffer makes the runtime collect garbage, which takes longer than a small query. */
const INITIAL_BYTES = 512 * 1024;

/** A scan cannot give the order that it promised, so SQLite must sort the rows itself. */
export class CannotOrder extends Restart {}

interface Group {
  key: Cell[];
  first: number;
  last: number;
  /** The room that is left in the group's latest block. */
  free: number;
  end: number;
  blockBytes: number;
  /** Another group whose key has the same hash. */
  other: Group | undefined;
}

/** The least that a row of the plan takes in a {@link GroupedCursor}. */
export function groupedRowBytes({ used }: Plan, order: OrderTerm[]): number {
  return LINK_BYTES + VALUE_BYTES * Math.max(used.length - order.length, 0);
}

/**
 * Gives a scan's rows in the order of some columns that have few distinct values. SQLite sorts for
 * every GROUP BY, which takes twice as long as all else. A hash table needs one pass.
 */
export class GroupedCursor implements Cursor {
  readonly cells: Cell[];
  readonly id = 0;
  usedBytes = 0;
  readonly #key: Cell[];
  readonly #values: Cell[];
  readonly #bytesMax: number;
  #bytes = Buffer.allocUnsafeSlow(INITIAL_BYTES);
  #view = new DataView(this.#bytes.buffer);
  readonly #ahead: Group[] = [];
  #row = 0;

  /** Reads the whole source. @throws CannotOrder */
  constructor(source: Cursor, { used }: Plan, order: OrderTerm[], bytesMax: number) {
    const { cells } = source;
    const keyColumns = order.map(({ column }) => column);
    this.cells = cells;
    this.#key = keyColumns.map((column) => cells[column] as Cell);
    this.#values = used.flatMap((column) =>
      keyColumns.includes(column) ? [] : (cells[column] as Cell),
    );
    this.#bytesMax = bytesMax;
    this.#gather(source);
    source.close();
    this.#ahead.sort((a, b) => {
      for (const [at, { isDescending }] of order.entries()) {
        const difference = compare(a.key[at] as Cell, b.key[at] as Cell);
        if (difference !== 0) return isDescending ? difference : -difference;
      }
      // 1 and 1.0 are one group, whose rows must keep their order.
      throw new CannotOrder();
    });
  }

  next(): boolean {
    if (this.#row === 0) {
      const group = this.#ahead.pop();
      if (!group) return false;
      for (const [at, cell] of this.#key.entries()) Object.assign(cell, group.key[at]);
      this.#row = group.first;
    }
    const view = this.#view;
    const values = this.#values;
    let at = this.#row + LINK_BYTES;
    this.#row = view.getUint32(this.#row, true);
    for (let index = 0; index < values.length; index++) {
      const cell = values[index] as Cell;
      const type = view.getUint8(at);
      cell.type = type;
      if (type === INTEGER || type === REAL) cell.number = view.getFloat64(at + 1, true);
      else if (type === BIG_INTEGER) cell.big = view.getBigInt64(at + 1, true);
      else if (type === TEXT || type === BLOB) {
        const length = view.getUint32(at + 1, true);
        cell.setBytes(type, this.#bytes, at + VALUE_BYTES, at + VALUE_BYTES + length);
        at += length;
      }
      at += VALUE_BYTES;
    }
    return true;
  }

  close(): void {}

  #gather(source: Cursor): void {
    const byHash = new Map<number, Group>();
    const key = this.#key;
    // The offset 0 ends a group.
    this.usedBytes = LINK_BYTES;
    while (source.next()) {
      const hash = hashOf(key);
      let group = byHash.get(hash);
      while (group && !isSame(group.key, key)) group = group.other;
      if (!group) {
        const kept = key.map((cell) => this.#keep(cell));
        group = {
          key: kept,
          first: 0,
          last: 0,
          free: 0,
          end: 0,
          blockBytes: 0,
          other: byHash.get(hash),
        };
        byHash.set(hash, group);
        if (this.#ahead.push(group) > GROUPS_MAX) throw new CannotOrder();
      }
      this.#store(group);
    }
  }

  #store(group: Group): void {
    const values = this.#values;
    let length = LINK_BYTES + VALUE_BYTES * values.length;
    for (let index = 0; index < values.length; index++) {
      const { type, start, end } = values[index] as Cell;
      if (type === TEXT || type === BLOB) length += end - start;
    }
    if (group.free + length > group.end) {
      group.blockBytes = Math.max(Math.min(2 * group.blockBytes, BLOCK_BYTES_MAX), length);
      group.free = this.#take(group.blockBytes);
      group.end = this.usedBytes;
    }
    const view = this.#view;
    const row = group.free;
    if (group.first === 0) group.first = row;
    else view.setUint32(group.last, row, true);
    view.setUint32(row, 0, true);
    group.last = row;
    group.free += length;
    for (let index = 0, at = row + LINK_BYTES; index < values.length; index++, at += VALUE_BYTES) {
      const cell = values[index] as Cell;
      const { type } = cell;
      view.setUint8(at, type);
      if (type === INTEGER || type === REAL) view.setFloat64(at + 1, cell.number, true);
      else if (type === BIG_INTEGER) view.setBigInt64(at + 1, cell.big, true);
      else if (type !== NULL) {
        view.setUint32(at + 1, cell.end - cell.start, true);
        cell.copyTo(this.#bytes, at + VALUE_BYTES);
        at += cell.end - cell.start;
      }
    }
  }

  #keep(cell: Cell): Cell {
    if (cell.type === BIG_INTEGER || cell.type === BLOB) throw new CannotOrder();
    const kept = Object.assign(new Cell(), cell);
    if (cell.type !== TEXT) return kept;
    const at = this.#take(cell.end - cell.start);
    cell.copyTo(this.#bytes, at);
    kept.setBytes(TEXT, this.#bytes, at, this.usedBytes);
    return kept;
  }

  #take(length: number): number {
    this.usedBytes += length;
    if (this.usedBytes > this.#bytesMax) throw new CannotOrder();
    if (this.usedBytes > this.#bytes.length) {
      // Pages that are never written cost nothing.
      const larger = Buffer.allocUnsafeSlow(this.#bytesMax);
      this.#bytes.copy(larger);
      [this.#bytes, this.#view] = [larger, new DataView(larger.buffer)];
    }
    return this.usedBytes - length;
  }
}

/** FNV-1a, cut to what the runtime holds as a small integer. */
function hashOf(key: Cell[]): number {
  let hash = 0x811c9dc5 | 0;
  for (let index = 0; index < key.length; index++) {
    const { type, number, bytes, start, end } = key[index] as Cell;
    if (type === TEXT)
      for (let at = start; at < end; at++)
        hash = Math.imul(hash ^ (bytes[at] as number), 0x01000193);
    else if (type !== NULL) hash = Math.imul(hash ^ number, 0x01000193) ^ ((number % 1) * 2 ** 30);
    hash = Math.imul(hash ^ type, 0x01000193);
  }
  return hash >> 2;
}

function isSame(kept: Cell[], key: Cell[]): boolean {
  for (let index = 0; index < key.length; index++) {
    const a = kept[index] as Cell;
    const b = key[index] as Cell;
    if (a.type !== b.type) return false;
    if (a.type === TEXT) {
      const length = a.end - a.start;
      if (length !== b.end - b.start) return false;
      for (let at = 0; at < length; at++)
        if (a.bytes[a.start + at] !== b.bytes[b.start + at]) return false;
    } else if (a.type !== NULL && a.number !== b.number) return false;
  }
  return true;
}

/** SQLite's order: NULL, then numbers, then text by its bytes. */
function compare(a: Cell, b: Cell): number {
  const rankOf = ({ type }: Cell): number => (type === REAL ? INTEGER : type);
  if (rankOf(a) !== rankOf(b) || a.type === NULL) return rankOf(a) - rankOf(b);
  if (a.type === TEXT) return a.bytes.compare(b.bytes, b.start, b.end, a.start, a.end);
  return a.number === b.number ? 0 : a.number - b.number;
}
