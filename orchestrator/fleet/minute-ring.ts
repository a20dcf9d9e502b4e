export const MINUTE_MS = 60_000;
const MINUTES_KEPT = 240;

/** A few numbers for each minute of four hours. They are packed, and keep about seven digits. */
export class MinuteRing<Field extends string> {
  readonly #fields: readonly Field[];
  /** Each row holds its minute, and then its fields. An absent value is NaN. */
  readonly #rows: Float32Array;
  /** The rows count their minutes from this one, since minutes from 1970 have too many digits. */
  #firstMinute: number | undefined;

  constructor(fields: readonly Field[]) {
    this.#fields = fields;
    this.#rows = new Float32Array((fields.length + 1) * MINUTES_KEPT).fill(Number.NaN);
  }

  /** Replaces any earlier values of that minute. */
  set(atMs: number, values: Partial<Record<Field, number>>): void {
    const minute = Math.floor(atMs / MINUTE_MS);
    this.#firstMinute ??= minute;
    const row = this.#fields.map((field) => values[field] ?? Number.NaN);
    this.#rows.set(
      [minute - this.#firstMinute, ...row],
      (row.length + 1) * (minute % MINUTES_KEPT),
    );
  }

  /** The rows, oldest first and rounded to hundredths. The four hours end at the latest row. */
  list(): ({ atMs: number } & Partial<Record<Field, number>>)[] {
    const rows = [];
    const width = this.#fields.length + 1;
    for (let at = 0; at < this.#rows.length; at += width) {
      const [minute = Number.NaN, ...numbers] = this.#rows.subarray(at, at + width);
      if (Number.isNaN(minute)) continue;
      const values: Partial<Record<Field, number>> = {};
      for (const [index, field] of this.#fields.entries()) {
        const value = numbers[index] ?? Number.NaN;
        if (!Number.isNaN(value)) values[field] = Math.round(value * 100) / 100;
      }
      rows.push({ atMs: (minute + (this.#firstMinute ?? 0)) * MINUTE_MS, ...values });
    }
    const fromMs = Math.max(...rows.map(({ atMs }) => atMs)) - MINUTES_KEPT * MINUTE_MS;
    return rows.filter(({ atMs }) => atMs > fromMs).sort((a, b) => a.atMs - b.atMs);
  }
}
