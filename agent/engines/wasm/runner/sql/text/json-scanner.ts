import { CR, LF, QUOTE, SPACE, TAB } from "./lines.ts";
import { ABSENT, NUMBER, STRING } from "./records.ts";

export const [COMMA, COLON, OPEN_ARRAY, BACKSLASH, CLOSE_ARRAY] = [44, 58, 91, 92, 93];
export const [OPEN_OBJECT, CLOSE_OBJECT] = [123, 125];
const [MINUS, POINT, ZERO, NINE] = [45, 46, 48, 57];

/** Python writes the last three for numbers that JSON lacks. */
const WORDS = new Map([
  ["null", ""],
  ["true", "1"],
  ["false", "0"],
  ["NaN", ""],
  ["Infinity", "inf"],
  ["-Infinity", "-inf"],
]);

/**
 * Finds the values on one line of JSON without building them. `JSON.parse` would be slower, and
 * would lose the digits of a large integer and the difference between 1 and 1.0.
 */
export class JsonScanner {
  bytes: Buffer = Buffer.alloc(0);
  at = 0;
  /** The latest value. A string is unescaped in place, and an object or an array is its own text. */
  tag = ABSENT;
  start = 0;
  end = 0;
  isNested = false;

  /** Skips spaces, and returns the next byte. */
  peek(): number {
    let byte = this.bytes[this.at] as number;
    while (byte === SPACE || byte === TAB || byte === CR) byte = this.bytes[++this.at] as number;
    return byte;
  }

  take(byte: number): boolean {
    if (this.peek() !== byte) return false;
    this.at++;
    return true;
  }

  /** Returns false if no valid value is next. */
  value(): boolean {
    const byte = this.peek();
    this.start = this.at;
    this.isNested = byte === OPEN_OBJECT || byte === OPEN_ARRAY;
    if (byte === QUOTE) return this.#string();
    return this.isNested ? this.#nested() : this.#number() || this.#word();
  }

  text(): string {
    return this.bytes.toString("utf8", this.start, this.end);
  }

  #string(): boolean {
    const { bytes, start } = this;
    let hasEscapes = false;
    let at = start + 1;
    for (let byte = bytes[at]; byte !== QUOTE; byte = bytes[++at]) {
      if (byte === BACKSLASH) [hasEscapes, byte] = [true, bytes[++at]];
      if (byte === LF) return false;
    }
    this.at = at + 1;
    this.tag = STRING;
    this.start = start + 1;
    this.end = at;
    if (!hasEscapes) return true;
    const text = parseJson(bytes.toString("utf8", start, this.at));
    if (typeof text !== "string") return false;
    this.end = this.start + bytes.write(text, this.start, at - this.start);
    return true;
  }

  #nested(): boolean {
    const { bytes } = this;
    let [at, depth, isInString] = [this.start, 0, false];
    do {
      let byte = bytes[at++];
      if (isInString && byte === BACKSLASH) byte = bytes[at++];
      else if (byte === QUOTE) isInString = !isInString;
      else if (!isInString && (byte === OPEN_OBJECT || byte === OPEN_ARRAY)) depth++;
      else if (!isInString && (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY)) depth--;
      if (byte === LF) return false;
    } while (depth > 0);
    this.tag = STRING;
    this.at = this.end = at;
    return parseJson(this.text()) !== undefined;
  }

  #number(): boolean {
    const { bytes } = this;
    let at = this.#digits(bytes[this.start] === MINUS ? this.start + 1 : this.start);
    if (at >= 0 && bytes[at] === POINT) at = this.#digits(at + 1);
    if (at >= 0 && ((bytes[at] as number) | 0x20) === 0x65)
      at = this.#digits(bytes[at + 1] === MINUS || bytes[at + 1] === 43 ? at + 2 : at + 1);
    if (at < 0) return false;
    this.tag = NUMBER;
    this.at = this.end = at;
    return true;
  }

  /** Returns where the digits end, or -1 if there are none. */
  #digits(from: number): number {
    const { bytes } = this;
    let at = from;
    while ((bytes[at] as number) >= ZERO && (bytes[at] as number) <= NINE) at++;
    return at === from ? -1 : at;
  }

  #word(): boolean {
    const { bytes, start } = this;
    for (const [word, number] of WORDS) {
      let length = 0;
      while (length < word.length && bytes[start + length] === word.charCodeAt(length)) length++;
      if (length < word.length) continue;
      for (let at = 0; at < number.length; at++) bytes[start + at] = number.charCodeAt(at);
      this.tag = number === "" ? ABSENT : NUMBER;
      this.end = start + number.length;
      this.at = start + length;
      return true;
    }
    return false;
  }
}

/** Returns `undefined` for text that is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
