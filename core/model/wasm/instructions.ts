import type { WasmFeature } from "./features.ts";
import { malformed, type Reader } from "./reader.ts";

export type Growth = "memory" | "table";

type Skip = (reader: Reader) => unknown;
type Row = [first: number, last: number, skip: Skip, feature?: WasmFeature];
type Table = ({ skip: Skip; feature: WasmFeature | undefined } | undefined)[];

const nothing: Skip = () => {};
const oneNumber: Skip = (reader) => reader.skipNumber();
const twoNumbers: Skip = (reader) => [reader.skipNumber(), reader.skipNumber()];
const blockType: Skip = (reader) => reader.valueType();
const heapType: Skip = (reader) => reader.heapType();
const bytes =
  (length: number): Skip =>
  (reader) =>
    reader.take(length);

const HAS_MEMORY_INDEX = 0x40;
const memoryArgument: Skip = (reader) => {
  if (reader.u32() & HAS_MEMORY_INDEX) reader.skipNumber();
  reader.skipNumber();
};

/** The first two kinds of catch clause name a tag before their label. */
const catchClause: Skip = (reader) => (reader.byte() < 2 ? twoNumbers(reader) : oneNumber(reader));

/** Skips the instruction's flags, its label, and the types that it casts from and to. */
const branchOnCast: Skip = (reader) => [twoNumbers(reader), heapType(reader), heapType(reader)];

/** A later row overrides an earlier one. A row that names no feature has that of the table. */
function table(rows: Row[], feature?: WasmFeature): Table {
  const byCode: Table = [];
  for (const [first, last, skip, own = feature] of rows)
    for (let code = first; code <= last; code++) byCode[code] = { skip, feature: own };
  return byCode;
}

/** The immediates that follow each opcode, from the specification's index of instructions. */
const PLAIN = table([
  [0x00, 0x01, nothing], // unreachable, nop
  [0x02, 0x04, blockType], // block, loop, if
  [0x05, 0x05, nothing], // else
  [0x06, 0x06, blockType, "legacy-exceptions"], // try
  [0x07, 0x09, oneNumber], // catch, throw, rethrow
  [0x0a, 0x0a, nothing, "exnref"], // throw_ref
  [0x0b, 0x0f, nothing], // end, return
  [0x0c, 0x0d, oneNumber], // br, br_if
  [0x0e, 0x0e, (reader) => [reader.vector(() => reader.u32()), reader.u32()]], // br_table
  [0x10, 0x10, oneNumber], // call
  [0x11, 0x11, twoNumbers], // call_indirect
  [0x12, 0x12, oneNumber, "tail-call"], // return_call
  [0x13, 0x13, twoNumbers, "tail-call"], // return_call_indirect
  [0x14, 0x15, oneNumber, "function-references"], // call_ref, return_call_ref
  [0x18, 0x18, oneNumber], // delegate
  [0x19, 0x1b, nothing], // catch_all, drop, select
  [0x1c, 0x1c, (reader) => reader.vector(() => reader.valueType())], // typed select
  [0x1f, 0x1f, (reader) => [blockType(reader), reader.vector(() => catchClause(reader))], "exnref"], // try_table
  [0x20, 0x26, oneNumber], // locals, globals, table.get, table.set
  [0x28, 0x3e, memoryArgument], // loads and stores
  [0x3f, 0x42, oneNumber], // memory.size, memory.grow, integer constants
  [0x43, 0x43, bytes(4)], // f32.const
  [0x44, 0x44, bytes(8)], // f64.const
  [0x45, 0xc4, nothing], // arithmetic
  [0xd0, 0xd0, heapType], // ref.null
  [0xd1, 0xd1, nothing], // ref.is_null
  [0xd2, 0xd2, oneNumber], // ref.func
  [0xd3, 0xd3, nothing, "gc-basics"], // ref.eq
  [0xd4, 0xd4, nothing, "function-references"], // ref.as_non_null
  [0xd5, 0xd6, oneNumber, "function-references"], // br_on_null, br_on_non_null
]);

/** The instructions on structs and arrays need a type of their own, and those types are refused. */
const GC = table(
  [
    [15, 15, nothing], // array.len
    [20, 23, heapType], // ref.test, ref.cast
    [24, 25, branchOnCast],
    [26, 30, nothing], // conversions, i31
  ],
  "gc-basics",
);

const BULK = table([
  [0, 7, nothing], // saturating truncations
  [8, 17, oneNumber], // drops, fills, table.grow, table.size
  [8, 8, twoNumbers], // memory.init
  [10, 10, twoNumbers], // memory.copy
  [12, 12, twoNumbers], // table.init
  [14, 14, twoNumbers], // table.copy
  [19, 22, nothing, "wide-arithmetic"],
]);

const VECTOR = table(
  [
    [0, 0xff, nothing],
    [0, 11, memoryArgument], // loads and stores
    [12, 13, bytes(16)], // v128.const, shuffle
    [21, 34, bytes(1)], // extracting and replacing a lane
    [84, 91, (reader) => [memoryArgument(reader), reader.byte()]], // loading and storing a lane
    [92, 93, memoryArgument], // zero-extending loads
    [0x100, 0x113, nothing, "relaxed-simd"],
  ],
  "simd",
);

const ATOMIC = table(
  [
    [0, 0x4e, memoryArgument],
    [3, 3, bytes(1)], // fence
  ],
  "atomics",
);

const PREFIXED: Record<number, Table> = { 251: GC, 252: BULK, 253: VECTOR, 254: ATOMIC };
const FIRST_PREFIX = 251;
const END = 0x0b;
const GLOBAL_GET = 0x23;
const MEMORY_GROW = 0x40;
const TABLE_GROW = 15;

/** The add, sub and mul of i32 and i64. */
const EXTENDED_CONSTANTS = [0x6a, 0x6b, 0x6c, 0x7c, 0x7d, 0x7e];

/** Skips one instruction, and returns whether it grows a memory or a table. */
export function skipInstruction(reader: Reader): Growth | "other" | "unknown" {
  const opcode = reader.byte();
  const family = opcode < FIRST_PREFIX ? PLAIN : PREFIXED[opcode];
  const code = family === PLAIN ? opcode : reader.u32();
  const row = family?.[code];
  if (!row) return "unknown";
  row.skip(reader);
  if (row.feature) reader.scan.features.add(row.feature);
  if (family === PLAIN && code === MEMORY_GROW) return "memory";
  return family === BULK && code === TABLE_GROW ? "table" : "other";
}

/** Passes over the declarations with which a function's body starts. */
export function skipLocals(reader: Reader): void {
  reader.vector(() => {
    reader.u32();
    reader.valueType();
  });
}

/** Passes over a constant expression. Only with Wasm GC may it read a global that is not imported. */
export function skipConstant(reader: Reader, importedGlobals = Number.POSITIVE_INFINITY): void {
  const { features } = reader.scan;
  for (let opcode = reader.byte(); opcode !== END; opcode = reader.byte()) {
    if (EXTENDED_CONSTANTS.includes(opcode)) features.add("extended-const");
    else if (opcode === GLOBAL_GET) {
      if (reader.u32() >= importedGlobals) features.add("gc-basics");
    } else {
      reader.offset--;
      if (skipInstruction(reader) === "unknown") throw malformed("it has an unknown instruction");
    }
  }
}
