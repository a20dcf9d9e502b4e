import type { Reader } from "./reader.ts";

export type Growth = "memory" | "table";

type Skip = (reader: Reader) => unknown;
type Row = [first: number, last: number, skip: Skip];

const nothing: Skip = () => {};
const oneNumber: Skip = (reader) => reader.skipNumber();
const twoNumbers: Skip = (reader) => [reader.skipNumber(), reader.skipNumber()];
const blockType: Skip = (reader) => reader.valueType();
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

/** A later row overrides an earlier one. */
function table(rows: Row[]): (Skip | undefined)[] {
  const skips: (Skip | undefined)[] = [];
  for (const [first, last, skip] of rows)
    for (let code = first; code <= last; code++) skips[code] = skip;
  return skips;
}

/** The immediates that follow each opcode, from the specification's index of instructions. */
const PLAIN = table([
  [0x00, 0x1b, nothing],
  [0x02, 0x04, blockType], // block, loop, if
  [0x06, 0x06, blockType], // try
  [0x07, 0x09, oneNumber], // catch, throw, rethrow
  [0x0c, 0x0d, oneNumber], // br, br_if
  [0x0e, 0x0e, (reader) => [reader.vector(() => reader.u32()), reader.u32()]], // br_table
  [0x10, 0x15, oneNumber], // the calls
  [0x11, 0x11, twoNumbers], // call_indirect
  [0x13, 0x13, twoNumbers], // return_call_indirect
  [0x18, 0x18, oneNumber], // delegate
  [0x1c, 0x1c, (reader) => reader.vector(() => reader.valueType())], // typed select
  [0x1f, 0x1f, (reader) => [blockType(reader), reader.vector(() => catchClause(reader))]], // try_table
  [0x20, 0x26, oneNumber], // locals, globals, table.get, table.set
  [0x28, 0x3e, memoryArgument], // loads and stores
  [0x3f, 0x42, oneNumber], // memory.size, memory.grow, integer constants
  [0x43, 0x43, bytes(4)], // f32.const
  [0x44, 0x44, bytes(8)], // f64.const
  [0x45, 0xc4, nothing], // arithmetic
  [0xd0, 0xd6, oneNumber], // ref.null, ref.func, br_on_null, br_on_non_null
  [0xd1, 0xd1, nothing], // ref.is_null
  [0xd3, 0xd4, nothing], // ref.eq, ref.as_non_null
]);

const BULK = table([
  [0, 7, nothing], // saturating truncations
  [8, 17, oneNumber], // drops, fills, table.grow, table.size
  [8, 8, twoNumbers], // memory.init
  [10, 10, twoNumbers], // memory.copy
  [12, 12, twoNumbers], // table.init
  [14, 14, twoNumbers], // table.copy
]);

const VECTOR = table([
  [0, 0x113, nothing],
  [0, 11, memoryArgument], // loads and stores
  [12, 13, bytes(16)], // v128.const, shuffle
  [21, 34, bytes(1)], // extracting and replacing a lane
  [84, 91, (reader) => [memoryArgument(reader), reader.byte()]], // loading and storing a lane
  [92, 93, memoryArgument], // zero-extending loads
]);

const ATOMIC = table([
  [0, 0x4e, memoryArgument],
  [3, 3, bytes(1)], // fence
]);

const PREFIXED: Record<number, (Skip | undefined)[]> = { 252: BULK, 253: VECTOR, 254: ATOMIC };
const MEMORY_GROW = 0x40;
const TABLE_GROW = 15;

/** Passes over one instruction, and says whether it grows something. */
export function skipInstruction(reader: Reader): Growth | "other" | "unknown" {
  const opcode = reader.byte();
  const family = PREFIXED[opcode] ?? PLAIN;
  const code = family === PLAIN ? opcode : reader.u32();
  const skip = family[code];
  if (!skip) return "unknown";
  skip(reader);
  if (family === PLAIN && code === MEMORY_GROW) return "memory";
  return family === BULK && code === TABLE_GROW ? "table" : "other";
}
