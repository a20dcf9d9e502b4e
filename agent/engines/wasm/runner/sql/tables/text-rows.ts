import { isUtf8 } from "node:buffer";
import { quote } from "../../../../../../core/base/messages.ts";
import { type Cell, INTEGER, NULL, REAL, type Rows, TEXT } from "../row.ts";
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

/** Reads the rows of one text file. */
export class TextRows implements Rows {
  readonly #file: TextFile;
  readonly #records: Records;
  readonly #readers: FieldReader[];
  readonly #fieldCount: number;
  readonly #onMisfit: () => never;

  /** `onMisfit` is called for a value or a field that the table's columns do not allow for. */
  constructor(
    file: TextFile,
    readers: FieldReader[],
    unreadable: Unreadable,
    onMisfit: () => never,
  ) {
    this.#file = file;
    this.#readers = readers;
    this.#fieldCount = file.fields.length;
    this.#records = file.split(file.openLines(unreadable.counterFor(file)));
    this.#onMisfit = onMisfit;
  }

  next(): boolean {
    const records = this.#records;
    while (records.next()) if (this.#fill(records)) return true;
    return false;
  }

  close(): void {
    this.#records.lines.close();
  }

  #fill(records: Records): boolean {
    if (records.names.length > this.#fieldCount) this.#onMisfit();
    const readers = this.#readers;
    for (let index = 0; index < readers.length; index++) {
      const reader = readers[index] as FieldReader;
      const { field, cell } = reader;
      const spelling = reader.isChecked ? spellingIn(records, field) : 0;
      if (spelling & ~reader.expected) this.#onMisfit();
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
    else if (this.#file.allowsBadBytes) cell.set(records.textOf(field));
    else throw notUtf8(this.#file.path, records.line);
  }
}
