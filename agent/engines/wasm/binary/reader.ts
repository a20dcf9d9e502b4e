import { messageOf } from "../../../../core/model/errors.ts";
import { RunError } from "../../../../core/model/failure.ts";

export function malformed(problem: string): RunError {
  return new RunError(
    "InvalidModule",
    `is not valid WebAssembly: ${problem}`,
    "Build it again for wasm32-wasip1, and check that the whole file was sent.",
  );
}

/** What the runtime says of a module, without its mention of our own calls. */
export function engineMessageOf(error: unknown): string {
  return messageOf(error).replace(/^WebAssembly\.\w+(\(\):)? | \(evaluating .*$/g, "");
}

/** These two are followed by a heap type. */
const REF = 0x64;
const REF_NULL = 0x63;
const FIRST_NUMERIC_TYPE = 0x7b;

/** What the runtimes themselves allow of functions, types and the like. */
const VECTOR_LENGTH_MAX = 1_000_000;

/** Reads the WebAssembly binary format. It never reads past its end. */
export class Reader {
  readonly bytes: Uint8Array;
  offset = 0;

  constructor(bytes: Uint8Array) {
    this.bytes = bytes;
  }

  get isAtEnd(): boolean {
    return this.offset >= this.bytes.length;
  }

  byte(): number {
    const byte = this.bytes[this.offset++];
    if (byte === undefined) throw malformed("it is cut short");
    return byte;
  }

  u32(): number {
    let value = 0;
    for (let shift = 0; shift < 35; shift += 7) {
      const byte = this.byte();
      value += (byte & 0x7f) * 2 ** shift;
      if (byte < 0x80) return value;
    }
    throw malformed("a number in it is too long");
  }

  /** Passes over a LEB128 number of any width or sign. */
  skipNumber(): void {
    while (this.byte() >= 0x80);
  }

  take(length: number): Uint8Array {
    if (length > this.bytes.length - this.offset) throw malformed("it is cut short");
    this.offset += length;
    return this.bytes.subarray(this.offset - length, this.offset);
  }

  /** Bytes that follow their own length. */
  sized(): Uint8Array {
    return this.take(this.u32());
  }

  rest(): Uint8Array {
    return this.take(this.bytes.length - this.offset);
  }

  vector<T>(readItem: () => T): T[] {
    const items: T[] = [];
    const count = this.u32();
    if (count > VECTOR_LENGTH_MAX) throw malformed(`it has a list of ${count} entries`);
    while (items.length < count) items.push(readItem());
    return items;
  }

  /** Passes over a value type or a block type, and says whether it was a plain number or vector. */
  valueType(): { isNumeric: boolean } {
    const first = this.byte();
    if (first === REF || first === REF_NULL || first >= 0x80) this.skipNumber();
    return { isNumeric: first >= FIRST_NUMERIC_TYPE && first < 0x80 };
  }
}

export function u32(value: number): number[] {
  return value < 0x80 ? [value] : [(value % 0x80) | 0x80, ...u32(Math.floor(value / 0x80))];
}

export function sized(bytes: Uint8Array): Uint8Array {
  return Buffer.concat([Uint8Array.from(u32(bytes.length)), bytes]);
}

export function name(text: string): number[] {
  return [...sized(Buffer.from(text))];
}
