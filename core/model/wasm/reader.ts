import { messageOf } from "../../base/errors.ts";
import { RunError } from "../../base/failure.ts";
import type { WasmFeature } from "./features.ts";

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

/** These two type codes are followed by a heap type. */
const REF = 0x64;
const REF_NULL = 0x63;

/** The codes of the number types follow this code. */
const V128 = 0x7b;

/** A smaller byte is a type's index. */
const FIRST_BUILT_IN_TYPE = 0x40;
const EXCEPTION_TYPES = [0x69, 0x74];
const GC_TYPES = [0x6a, 0x6b, 0x6c, 0x6d, 0x6e, 0x71, 0x72, 0x73];

export type TypeKind = "number" | "reference" | "exception";

/** The runtimes' own limit on functions, types and the like. */
const VECTOR_LENGTH_MAX = 1_000_000;

/** What the readers of one binary share. */
export class Scan {
  /** The features used by the parts that have been read. */
  readonly features = new Set<WasmFeature>();
  stepsLeft: number;

  constructor(stepsMax = Number.POSITIVE_INFINITY) {
    this.stepsLeft = stepsMax;
  }
}

/** Thrown once a {@link Scan} has used up its steps. */
export class ScanEnded extends Error {}

/** Making a view of some bytes takes about as long as reading this many. */
const STEPS_PER_VIEW = 32;

/** Reads the WebAssembly binary format. It never reads past its end. */
export class Reader {
  readonly bytes: Uint8Array;
  readonly scan: Scan;
  offset = 0;

  constructor(bytes: Uint8Array, scan = new Scan()) {
    this.bytes = bytes;
    this.scan = scan;
  }

  get isAtEnd(): boolean {
    return this.offset >= this.bytes.length;
  }

  byte(): number {
    if (--this.scan.stepsLeft < 0) throw new ScanEnded();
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
    this.scan.stepsLeft -= STEPS_PER_VIEW;
    this.offset += length;
    return this.bytes.subarray(this.offset - length, this.offset);
  }

  /** Bytes that follow their own length. */
  sized(): Uint8Array {
    return this.take(this.u32());
  }

  /** The bytes that `skip` passes over. */
  span(skip: () => unknown): Uint8Array {
    const start = this.offset;
    this.scan.stepsLeft -= STEPS_PER_VIEW;
    skip();
    return this.bytes.subarray(start, this.offset);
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

  /** Passes over a value type or a block type. */
  valueType(): TypeKind {
    const first = this.byte();
    if (first === REF || first === REF_NULL) {
      this.scan.features.add("function-references");
      return this.heapType();
    }
    if (first === V128) this.scan.features.add("simd");
    return first >= V128 && first < 0x80 ? "number" : this.#restOfType(first);
  }

  /** Passes over what a reference points to. */
  heapType(): TypeKind {
    const first = this.byte();
    if (first < FIRST_BUILT_IN_TYPE || first >= 0x80) this.scan.features.add("function-references");
    return this.#restOfType(first);
  }

  #restOfType(first: number): TypeKind {
    let last = first;
    while (last >= 0x80) last = this.byte();
    // A built-in type is a small negative number, which may be padded like any other.
    if (last < FIRST_BUILT_IN_TYPE) return "reference";
    const code = first & 0x7f;
    if (GC_TYPES.includes(code)) this.scan.features.add("gc-basics");
    if (!EXCEPTION_TYPES.includes(code)) return "reference";
    this.scan.features.add("exnref");
    return "exception";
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
