import {
  type ColumnType,
  type FoundType,
  nameKey,
} from "../../../../../core/model/task/engines/sql.ts";

export const NULL = 0;
/** A safe integer, in `number`. */
export const INTEGER = 1;
export const REAL = 2;
/** UTF-8, in `bytes` from `start` to `end`. */
export const TEXT = 3;
export const BLOB = 4;
/** Any 64-bit integer, in `big`. */
export const BIG_INTEGER = 5;

const NO_BYTES: Buffer = Buffer.alloc(0);
/** Up to this length, a loop copies faster than a call into the runtime. */
const SHORT_BYTES_MAX = 48;

/** One value. Scans reuse their cells and point into their own buffers, so a row allocates nothing. */
export class Cell {
  type = NULL;
  number = Number.NaN;
  big = 0n;
  bytes = NO_BYTES;
  start = 0;
  end = 0;

  setNumber(type: typeof INTEGER | typeof REAL, number: number): void {
    this.type = type;
    this.number = number;
  }

  setBytes(type: typeof TEXT | typeof BLOB, bytes: Buffer, start = 0, end = bytes.length): void {
    this.type = type;
    this.bytes = bytes;
    this.start = start;
    this.end = end;
  }

  /** A bigint is an INTEGER, and a number is a REAL. */
  set(value: Value): void {
    if (value === null) this.type = NULL;
    else if (typeof value === "number") this.setNumber(REAL, value);
    else if (typeof value === "string") this.setBytes(TEXT, Buffer.from(value));
    else if (typeof value !== "bigint") this.setBytes(BLOB, value);
    else if (Number.isSafeInteger(Number(value))) this.setNumber(INTEGER, Number(value));
    else {
      this.type = BIG_INTEGER;
      this.big = value;
    }
  }

  copyTo(target: Buffer, at: number): void {
    const { bytes, start, end } = this;
    if (end - start > SHORT_BYTES_MAX) bytes.copy(target, at, start, end);
    else for (let from = start, to = at; from < end; ) target[to++] = bytes[from++] as number;
  }

  text(): string {
    return this.bytes.toString("utf8", this.start, this.end);
  }
}

export type Value = null | number | bigint | string | Buffer;

export interface Column {
  name: string;
  /** SQLite converts what is compared with the column to this type. */
  type?: ColumnType;
  /** All of the column's numbers are REAL, and must stay so when SQLite stores them. */
  isReal?: boolean;
  collation?: "NOCASE" | "RTRIM";
}

/** A comparison of a column with a value. SQLite checks it again, so a scan may ignore it. */
export interface Condition {
  column: number;
  operator: "=" | ">" | ">=" | "<" | "<=";
  value: Cell;
}

export interface ScanRequest {
  /** The indexes of the columns that the query reads. */
  used: number[];
  /** The scan puts each row here, by column. */
  cells: Cell[];
  conditions: Condition[];
  /** An order that the table has accepted in `hasIndexFor`. */
  order?: OrderTerm[];
}

export interface OrderTerm {
  column: number;
  isDescending: boolean;
}

export interface Rows {
  /** Fills the used cells with the next row. They stay valid until the next call. */
  next(): boolean;
  close(): void;
}

export interface Scan extends Rows {
  /** The path of the file that the current row is from. */
  readonly file: string;
}

/** Scans files one after the other, with one of them open at a time. */
export function scanInTurn<File extends { path: string }>(
  files: File[],
  open: (file: File) => Rows,
): Scan {
  let rows: Rows | undefined;
  let index = 0;
  const scan = {
    file: "",
    next(): boolean {
      while (!rows?.next()) {
        scan.close();
        const file = files[index++];
        if (!file) return false;
        scan.file = file.path;
        rows = open(file);
      }
      return true;
    },
    close(): void {
      rows?.close();
      rows = undefined;
    },
  };
  return scan;
}

export interface Table {
  readonly columns: Column[];
  /** A rough number, for the order of joins. */
  readonly rowsEstimate: number;
  scan(request: ScanRequest): Scan;
  /** Whether a scan can give its rows in this order without sorting them. */
  hasIndexFor?(order: OrderTerm[]): boolean;
  /**
   * Does now whatever could later make a scan throw `Restart`, such as reading the rows below the
   * sampled ones. Returns false if there was nothing to do.
   */
  survey?(): boolean;
  /** Adds a column if the files are empty, and so can't tell. Returns true if it did. */
  allowColumn?(name: string): boolean;
  /** The types of the columns that were scanned, if they follow from this node's values. */
  foundTypes?(): Omit<FoundType, "Table">[];
}

export const FILE_COLUMN = "_file";

/** SQLite allows 2,000, and one is {@link FILE_COLUMN}. */
export const COLUMNS_MAX = 1999;

/** A name that is taken gets a suffix, as it does in a subquery. */
export function uniqueNames(names: string[]): string[] {
  const uses = new Map([[FILE_COLUMN, 1]]);
  return names.map((name) => {
    let [unique, count] = [name, uses.get(nameKey(name)) ?? 0];
    while (uses.has(nameKey(unique))) unique = `${name}:${count++}`;
    uses.set(nameKey(name), count).set(nameKey(unique), 1);
    return unique;
  });
}

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""').replaceAll("\0", "")}"`;
}

/** The columns of files that each declare their own. They are matched by name. */
export class ColumnUnion {
  readonly columns: Column[] = [];
  readonly #indexes = new Map<string, number>();

  /** Returns the file's columns by their indexes in the union. */
  add(own: Column[]): Map<number, Column> {
    const names = uniqueNames(own.map(({ name }) => name));
    return new Map(
      own.map((column, at) => [this.#indexOf({ ...column, name: names[at] ?? "" }), column]),
    );
  }

  #indexOf(column: Column): number {
    const index = this.#indexes.get(nameKey(column.name)) ?? this.columns.push(column) - 1;
    const known = this.columns[index] as Column;
    this.#indexes.set(nameKey(column.name), index);
    if (known.type !== column.type) known.type = undefined;
    known.isReal ||= column.isReal;
    return index;
  }
}
