import { MiB } from "../../../../../../core/base/units.ts";
import { COLUMNS_MAX } from "../row.ts";
import { CR, LF, type Lines, QUOTE, SPACE, TAB } from "./lines.ts";
import { Records, UNTYPED } from "./records.ts";

/** A quote that is not closed within this many bytes is taken as damage. */
const QUOTED_BYTES_MAX = MiB;

/** What `#split` returns in place of the record's end. */
const [NEEDS_MORE, BAD_QUOTE] = [-1, -2];

/** Splits delimited text into records of any length. Spaces around a field are not a part of it. */
export class CsvSplitter extends Records {
  /** The number of fields in the record. Only the first {@link COLUMNS_MAX} can be read. */
  count = 0;
  /** The record's quotes do not pair up, so it is only its first line and has no fields. */
  isBroken = false;
  readonly #delimiter: number;
  #hasEscapes = false;
  #lineBreaks = 0;

  /** Without a delimiter, each line is one field. */
  constructor(lines: Lines, delimiter: string | undefined) {
    super(lines);
    this.#delimiter = delimiter?.charCodeAt(0) ?? LF;
    this.tags.fill(UNTYPED);
  }

  next(): boolean {
    const { lines } = this;
    if (!lines.hasLine()) return false;
    lines.skipZeros();
    this.line = lines.line;
    let end = this.#split();
    while (end === NEEDS_MORE && lines.limit - lines.at < QUOTED_BYTES_MAX && lines.extend())
      end = this.#split();
    this.bytes = lines.bytes;
    this.isBroken = end < 0;
    if (this.isBroken) {
      this.count = 0;
      lines.takeLine();
    } else {
      lines.at = end;
      lines.line += 1 + this.#lineBreaks;
      if (this.#hasEscapes) this.#unescape();
    }
    return true;
  }

  /** The number of fields without the empty ones at the end. */
  filledCount(): number {
    let count = Math.min(this.count, COLUMNS_MAX + 1);
    while (count > 0 && this.starts[count - 1] === this.ends[count - 1]) count--;
    return count;
  }

  #split(): number {
    const { bytes, limit } = this.lines;
    const { starts, ends } = this;
    const delimiter = this.#delimiter;
    let at = this.lines.at;
    let count = 0;
    this.#hasEscapes = false;
    this.#lineBreaks = 0;
    for (;;) {
      let byte = bytes[at] as number;
      while (byte === SPACE || (byte === TAB && delimiter !== TAB)) byte = bytes[++at] as number;
      let start = at;
      let end = -1;
      if (byte === QUOTE) {
        end = this.#closingQuote(at + 1, limit);
        let after = end + 1;
        if (end >= 0 && delimiter !== SPACE) while (bytes[after] === SPACE) after++;
        if (end >= 0 && bytes[after] === CR) after++;
        if (end >= 0 && (bytes[after] === delimiter || bytes[after] === LF)) {
          start++;
          at = after;
          byte = bytes[at] as number;
        } else if (end < 0) return NEEDS_MORE;
        else if (bytes.subarray(start, end).includes(LF)) return BAD_QUOTE;
        // Text follows the closing quote, so the quotes are a part of the field.
        else end = -1;
      }
      if (end < 0) {
        while (byte !== delimiter && byte !== LF) byte = bytes[++at] as number;
        end = at;
        while (end > start && isBlank(bytes[end - 1] as number)) end--;
      }
      if (count <= COLUMNS_MAX) {
        starts[count] = start;
        ends[count] = end;
      }
      count++;
      at++;
      if (byte !== LF) continue;
      this.count = count;
      return at;
    }
  }

  #closingQuote(from: number, limit: number): number {
    const { bytes } = this.lines;
    for (let at = from; at < limit; at++) {
      const byte = bytes[at];
      if (byte === LF) this.#lineBreaks++;
      else if (byte === QUOTE) {
        if (bytes[at + 1] !== QUOTE) return at;
        this.#hasEscapes = true;
        at++;
      }
    }
    return -1;
  }

  /** Turns each pair of quotes into one, in place. */
  #unescape(): void {
    const { bytes, starts, ends } = this;
    for (let field = 0; field < Math.min(this.count, COLUMNS_MAX); field++) {
      const end = ends[field] as number;
      let to = starts[field] as number;
      if (bytes[to - 1] !== QUOTE || bytes[end] !== QUOTE) continue;
      for (let from = to; from < end; from++) {
        if (bytes[from] === QUOTE) from++;
        bytes[to++] = bytes[from] as number;
      }
      ends[field] = to;
    }
  }
}

function isBlank(byte: number): boolean {
  return byte <= SPACE && (byte === SPACE || byte === CR || byte === TAB);
}
