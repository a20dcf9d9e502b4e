import { invalidQuery } from "../errors.ts";

export const DEFAULT_ERROR = 0.005;
export const ERROR_MIN = 0.0001;

const MAGIC = "DDS1";
/** The magic, and then the error, the minimum and the maximum as doubles. */
const HEADER_BYTES = 28;
const VARINT_BYTES_MAX = 8;
/** Moves the logarithm of the smallest double above zero, even with the smallest error. */
const KEY_OFFSET = 2 ** 22;

/**
 * A DDSketch: it counts numbers in buckets whose bounds grow geometrically, so merging loses
 * nothing. The merge of `@datadog/sketches-js` 2.1 drops negative numbers, so it is not used.
 */
export class Sketch {
  #error: number | undefined;
  #logGamma = 0;
  #min = Infinity;
  #max = -Infinity;
  /** Keys are in the order of their numbers, and have their sign. */
  readonly #counts = new Map<number, number>();

  add(value: number, error: number): void {
    if (error !== this.#error) this.#setError(error);
    if (value < this.#min) this.#min = value;
    if (value > this.#max) this.#max = value;
    const size = Math.min(Math.abs(value), Number.MAX_VALUE);
    const key = value === 0 ? 0 : Math.ceil(Math.log(size) / this.#logGamma) + KEY_OFFSET;
    this.#count((value < 0 ? -key : key) | 0, 1);
  }

  /** Returns false if the bytes are not a sketch. */
  merge(bytes: Buffer): boolean {
    if (bytes.length < HEADER_BYTES || bytes.toString("latin1", 0, 4) !== MAGIC) return false;
    this.#setError(bytes.readDoubleLE(4));
    this.#min = Math.min(this.#min, bytes.readDoubleLE(12));
    this.#max = Math.max(this.#max, bytes.readDoubleLE(20));
    let at = HEADER_BYTES;
    const varint = (): number => {
      for (let value = 0, scale = 1; at < bytes.length; scale *= 128) {
        const byte = bytes[at++] as number;
        value += (byte & 127) * scale;
        if (byte < 128) return value;
      }
      return Number.NaN;
    };
    for (let key = -2 * KEY_OFFSET; at < bytes.length; ) {
      key += varint();
      const count = varint();
      if (!(key < 2 * KEY_OFFSET && Number.isSafeInteger(count))) return false;
      this.#count(key | 0, count);
    }
    return true;
  }

  encode(): Buffer {
    const bytes = Buffer.allocUnsafe(HEADER_BYTES + 2 * VARINT_BYTES_MAX * this.#counts.size);
    let at = bytes.write(MAGIC);
    for (const value of [this.#error ?? DEFAULT_ERROR, this.#min, this.#max])
      at = bytes.writeDoubleLE(value, at);
    const varint = (value: number): void => {
      let rest = value;
      for (; rest >= 128; rest = Math.floor(rest / 128)) bytes[at++] = (rest % 128) | 128;
      bytes[at++] = rest;
    };
    let previous = -2 * KEY_OFFSET;
    for (const key of this.#sortedKeys()) {
      varint(key - previous);
      varint(this.#counts.get(key) as number);
      previous = key;
    }
    return bytes.subarray(0, at);
  }

  /** Interpolates between the two nearest ranks, as `percentile_cont` does. */
  quantile(fraction: number): number {
    const keys = this.#sortedKeys();
    const total = [...this.#counts.values()].reduce((sum, count) => sum + count, 0);
    const valueAt = (rank: number): number => {
      if (rank === 0) return this.#min;
      if (rank === total - 1) return this.#max;
      let seen = 0;
      const key = keys.find((each) => {
        seen += this.#counts.get(each) as number;
        return seen > rank;
      });
      return Math.min(Math.max(this.#middleOf(key ?? 0), this.#min), this.#max);
    };
    const rank = fraction * (total - 1);
    const [low, high] = [valueAt(Math.floor(rank)), valueAt(Math.ceil(rank))];
    return low === high ? low : low * (1 - (rank % 1)) + high * (rank % 1);
  }

  #middleOf(key: number): number {
    if (key === 0) return 0;
    const upperBound = Math.exp((Math.abs(key) - KEY_OFFSET) * this.#logGamma);
    return Math.sign(key) * upperBound * (1 - (this.#error ?? 0));
  }

  #count(key: number, count: number): void {
    this.#counts.set(key, (this.#counts.get(key) ?? 0) + count);
  }

  #sortedKeys(): Int32Array {
    return Int32Array.from(this.#counts.keys()).sort();
  }

  #setError(error: number): void {
    if (!(error >= ERROR_MIN && error <= 0.5))
      throw invalidQuery(
        `The error of a sketch must be a number from ${ERROR_MIN} to 0.5`,
        "For 0.1%, write sketch(x, 0.001).",
      );
    if (error !== (this.#error ?? error))
      throw invalidQuery(
        `Sketches with the errors ${this.#error} and ${error} can't be merged`,
        "Give every sketch(x, error) the same error.",
      );
    this.#error = error;
    this.#logGamma = Math.log((1 + error) / (1 - error));
  }
}
