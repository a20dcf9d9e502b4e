import { isUtf8 } from "node:buffer";
import { quote } from "../../../../../../core/base/messages.ts";
import { type Cell, INTEGER, NULL, REAL, type Scan, TEXT } from "../row.ts";
import { NUMERIC, spelled, WORDS } from "../text/numbers.ts";
import { ABSENT, type Records, UNTYPED } from "../text/records.ts";
import { spellingIn } from "./column-profile.ts";
import { notUtf8, type TextFile } from "./text-file.ts";
import type { Unreadable } from "./unreadable.ts";

/** How one field of a file becomes a cell. */
export interface FieldReader {
  name: string;
  field: number;
  cell: Cell;
  isText: boolean;
  isReal: boolean;
  /** Whether each value must have only the `expected` spellings. */
  isChecked: boolean;
  expected: number;
  /** The unclear spelling whose mark separates thousands. */
  thousands: number;
}

interface TextScanOptions {
  files: TextFile[];
  unreadable: Unreadable;
  readersOf(file: TextFile): FieldReader[];
  /** Called when the file has a value or a field that the table's columns do not allow for. */
  onMisfit(file: TextFile): never;
}

/** Reads the rows of text files, one file after the other. */
export class TextScan implements Scan {
  file = "";
  readonly #options: TextScanOptions;
  #index = -1;
  #records: Records | undefined;
  #readers: FieldReader[] = [];
  #fieldCount = 0;

  constructor(options: TextScanOptions) {
    this.#options = options;
  }

  next(): boolean {
    for (;;) {
      const records = this.#records;
      if (records?.next()) {
        if (this.#fill(records)) return true;
      } else if (!this.#openNext()) return false;
    }
  }

  close(): void {
    this.#records?.lines.close();
    this.#records = undefined;
  }

  get #current(): TextFile {
    return this.#options.files[this.#index] as TextFile;
  }

  #openNext(): boolean {
    this.close();
    const { files, unreadable, readersOf } = this.#options;
    const file = files[++this.#index];
    if (!file) return false;
    this.file = file.path;
    this.#readers = readersOf(file);
    this.#fieldCount = file.fields.length;
    this.#records = file.split(file.openLines(unreadable.counterFor(file)));
    return true;
  }

  #fill(records: Records): boolean {
    if (records.names.length > this.#fieldCount) this.#options.onMisfit(this.#current);
    const readers = this.#readers;
    for (let index = 0; index < readers.length; index++) {
      const reader = readers[index] as FieldReader;
      const { field, cell } = reader;
      const spelling = reader.isChecked ? spellingIn(records, field) : 0;
      if (spelling & ~reader.expected) this.#options.onMisfit(this.#current);
      if (reader.isText) this.#setText(records, field, cell);
      else if (spelling & NUMERIC) {
        const isThousands = spelling & reader.thousands;
        const number = isThousands ? Math.round(spelled.number * 1000) : spelled.number;
        if (reader.isReal || Number.isSafeInteger(number))
          cell.setNumber(reader.isReal ? REAL : INTEGER, number);
        else cell.set(spelled.big);
      } else if (spelling & WORDS) {
        const reason = `${quote(records.textOf(field))} in the column ${quote(reader.name)} is not a number`;
        records.lines.onUnreadable(records.line, reason);
        return false;
      } else cell.type = NULL;
    }
    return true;
  }

  #setText(records: Records, field: number, cell: Cell): void {
    const tag = records.tags[field];
    const start = records.starts[field] as number;
    const end = records.ends[field] as number;
    if (tag === ABSENT || (start === end && tag === UNTYPED)) cell.type = NULL;
    else if (records.lines.isValid || isUtf8(records.bytes.subarray(start, end)))
      cell.setBytes(TEXT, records.bytes, start, end);
    else if (this.#current.allowsBadBytes) cell.set(records.textOf(field));
    else throw notUtf8(this.file, records.line);
  }
}
