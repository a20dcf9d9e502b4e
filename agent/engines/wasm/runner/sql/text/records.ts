import { COLUMNS_MAX } from "../row.ts";
import type { Lines } from "./lines.ts";

/** What a file's syntax says about a field. */
export const ABSENT = 0;
/** Text that may spell a number, as every field of a CSV file is. */
export const UNTYPED = 1;
export const STRING = 2;
export const NUMBER = 3;

/** Splits a text file into records. The current record's fields are ranges of `bytes`. */
export abstract class Records {
  readonly lines: Lines;
  /** The fields' names. A format whose records name their own fields adds to them. */
  names: string[] = [];
  bytes: Buffer;
  /** The line on which the record starts. */
  line = 0;
  readonly starts = new Int32Array(COLUMNS_MAX + 1);
  readonly ends = new Int32Array(COLUMNS_MAX + 1);
  readonly tags = new Uint8Array(COLUMNS_MAX + 1);

  constructor(lines: Lines) {
    this.lines = lines;
    this.bytes = lines.bytes;
  }

  /** Moves to the next record that can be read, and reports those that can't. */
  abstract next(): boolean;

  textOf(field: number): string {
    return this.bytes.toString("utf8", this.starts[field], this.ends[field]);
  }
}
