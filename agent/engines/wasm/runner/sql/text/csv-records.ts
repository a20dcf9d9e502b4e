import { plural } from "../../../../../../core/base/messages.ts";
import { nameKey } from "../../../../../../core/model/task/engines/sql.ts";
import type { CsvLayout } from "./csv-layout.ts";
import { CsvSplitter } from "./csv-splitter.ts";
import type { Lines } from "./lines.ts";

/** So many rows of one shape show that a last field of another shape is cut short. */
const CONVINCING_ROWS = 10;

const SUM = /^(totals?|grand total|sum|summe|gesamt):?$/i;
/** A table of statistics may have such a row too, so it is left out only below dates or numbers. */
const MEAN = /^(average|avg|mean|mittelwert):?$/i;
const TOTAL = new RegExp(`${SUM.source}|${MEAN.source}`, "i");
const TOTAL_STARTS = new Set(
  ["tot", "gra", "sum", "ges", "ave", "avg", "mea", "mit"].map((start) =>
    lettersAt(Buffer.from(start), 0),
  ),
);

/** Three bytes as one number, in which the case of letters is ignored. */
function lettersAt(bytes: Buffer, at: number): number {
  return (
    ((bytes[at] as number) << 16) |
    ((bytes[at + 1] as number) << 8) |
    (bytes[at + 2] as number) |
    0x202020
  );
}

/** The rows of a CSV file. */
export class CsvRecords extends CsvSplitter {
  readonly #layout: CsvLayout;
  readonly #mayHaveTotals: boolean;
  /** The lengths that the first field of a repeated header can have, by its first byte. */
  readonly #headerStarts = new Uint32Array(256);
  /** For each name, its field in the rows below a header that has the names in another order. */
  #order: number[] | undefined;

  constructor(lines: Lines, layout: CsvLayout) {
    super(lines, layout.delimiter);
    this.#layout = layout;
    this.names = layout.names;
    const totals = layout.firstFields.filter((field) => TOTAL.test(field));
    this.#mayHaveTotals =
      new Set(totals).size === totals.length && totals.length < layout.firstFields.length;
    // Files that were joined with `cat` keep their byte-order marks.
    for (const name of layout.names.flatMap((name) => [name, `\ufeff${name}`])) {
      const bytes = Buffer.from(name);
      const first = bytes[0] ?? 0;
      this.#headerStarts[first] = (this.#headerStarts[first] ?? 0) | (1 << bytes.length);
    }
  }

  override next(): boolean {
    const { lines, starts, ends } = this;
    const width = this.names.length;
    while (super.next()) {
      const start = starts[0] as number;
      const length = (ends[0] as number) - start;
      if (this.line <= this.#layout.headerLine) continue;
      if (this.count !== width || length === 0) {
        if (this.filledCount() === 0 && !this.isBroken) continue;
        if (!this.#fits(width)) continue;
      }
      const lengths = this.#headerStarts[this.bytes[start] as number] as number;
      if (lengths & (1 << length) && this.#takeHeader()) continue;
      if (this.#startsLikeTotal(start, length) && this.#isTotals()) {
        lines.onUnreadable(this.line, "The row has the totals of other rows");
        continue;
      }
      if (lines.isUnterminated && lines.wasUnterminated && this.#isCutShort()) {
        lines.onUnreadable(this.line, "The last line is half written");
        continue;
      }
      if (this.#order) this.#reorder(this.#order);
      return true;
    }
    return false;
  }

  #fits(width: number): boolean {
    if (this.count >= width && this.filledCount() <= width) return true;
    let reason = `The row has ${plural(this.count, "field")}, and the table has ${width}`;
    if (this.isBroken) reason = "A quote is not closed";
    if (this.lines.wasUnterminated && this.count < width) reason = "The last line is half written";
    this.lines.onUnreadable(this.line, reason);
    return false;
  }

  /** A logger writes its header again each time that it starts. */
  #takeHeader(): boolean {
    const fields = this.names.map((_, at) => nameKey(this.textOf(at).trim()));
    const order = this.names.map((name, at) =>
      fields[at] === nameKey(name) ? at : fields.indexOf(nameKey(name)),
    );
    if (order.includes(-1) || this.#layout.headerLine === 0) return false;
    this.#order = order.every((field, at) => field === at) ? undefined : order;
    return true;
  }

  /** Rules out nearly every row without making a string. */
  #startsLikeTotal(start: number, length: number): boolean {
    const isWord = (this.bytes[start] as number) > 64 && length >= 3 && length <= 12;
    return isWord && TOTAL_STARTS.has(lettersAt(this.bytes, start));
  }

  /** A spreadsheet's totals would double every sum. Elsewhere, "total" is a name like any other. */
  #isTotals(): boolean {
    if (!this.#mayHaveTotals || !TOTAL.test(this.textOf(0))) return false;
    const others = this.#layout.firstFields.filter((field) => !TOTAL.test(field));
    const hasGap = this.names.some((_, at) => this.starts[at] === this.ends[at]);
    return (hasGap && SUM.test(this.textOf(0))) || others.every((field) => /^\d/.test(field));
  }

  #reorder(order: number[]): void {
    for (const offsets of [this.starts, this.ends])
      offsets.set(order.map((field) => offsets[field] as number));
  }

  /** Many whole files lack their last line break, so only the shape of the last field can tell. */
  #isCutShort(): boolean {
    const field = this.textOf(this.names.length - 1);
    const others = this.#layout.lastFields.slice(0, -1);
    const isQuoted = this.bytes[this.ends[this.names.length - 1] as number] === 34;
    if (isQuoted || others.length === 0 || others.some((other) => other.length <= field.length))
      return false;
    if (/^(-?\d+[.,]|-?)$/.test(field)) return true;
    const shapeOf = (text: string): string => text.replace(/\d/g, "0");
    const shapes = new Set(others.map(shapeOf));
    const [shape = ""] = shapes;
    if (shapes.size === 1 && shape.startsWith(shapeOf(field)) && others.length >= CONVINCING_ROWS)
      return true;
    const decimals = new Set(others.map((other) => /^-?\d+[.,](\d+)$/.exec(other)?.[1]?.length));
    if (decimals.size > 1 || decimals.has(undefined) || !/^-?\d+$/.test(field)) return false;
    const hasFewerDigits = others.every((other) => other.search(/[.,]/) > field.length);
    return hasFewerDigits || others.length >= CONVINCING_ROWS;
  }
}
