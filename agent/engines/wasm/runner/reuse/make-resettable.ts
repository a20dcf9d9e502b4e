import { type Definitions, KIND, LIMITS } from "../../../../../core/model/wasm/definitions.ts";
import {
  skipConstant,
  skipInstruction,
  skipLocals,
} from "../../../../../core/model/wasm/instructions.ts";
import { name, Reader, sized, u32 } from "../../../../../core/model/wasm/reader.ts";
import type { Sections } from "../../../../../core/model/wasm/sections.ts";
import { OWN_EXPORT_PREFIX } from "../../binary/confine.ts";

/**
 * The functions that a resettable module exports. Each takes and returns an i32, so that none can be
 * a task's entrypoint.
 */
export const RESET_EXPORTS = {
  /** Calls the module's start function, which instantiation no longer does. */
  start: `${OWN_EXPORT_PREFIX}start`,
  saveGlobals: `${OWN_EXPORT_PREFIX}save-globals`,
  restoreGlobals: `${OWN_EXPORT_PREFIX}restore-globals`,
  /** Returns 1 if a table or a segment has changed since the globals were saved. */
  isTainted: `${OWN_EXPORT_PREFIX}is-tainted`,
} as const;

/** A table that the host fills with one function for each memory, which stands for `memory.grow`. */
export const GROW_TABLE_EXPORT = `${OWN_EXPORT_PREFIX}grow`;

const OP = {
  end: 0x0b,
  call: 0x10,
  callIndirect: 0x11,
  globalGet: 0x23,
  globalSet: 0x24,
  tableSet: 0x26,
  memorySize: 0x3f,
  memoryGrow: 0x40,
  i32Const: 0x41,
  bulk: 0xfc,
};

/** data.drop, table.init, elem.drop, table.copy, table.grow and table.fill. */
const TAINTING_BULK_CODES = [9, 12, 13, 14, 15, 17];

const FUNCREF = 0x70;
const MUTABLE_I32 = [0x7f, 1, OP.i32Const, 0, OP.end];
/** `(func (param i32) (result i32))` */
export const I32_TO_I32: number[] = [0x60, 1, 0x7f, 1, 0x7f];

/** This is far more than a compiler emits, and bounds the memory for rewriting one function. */
const CHANGES_PER_FUNCTION_MAX = 10_000;

/** The indexes of what the rewritten code refers to. */
interface Added {
  type: number;
  table: number;
  taint: number;
}

/**
 * Rewrites a valid module so that the host can return an instance to an earlier state. A memory
 * can't shrink, so `memory.size` and `memory.grow` ask the host. Each mutable global gets a second
 * one that holds its saved value. Tables and segments are not saved, so a change to one is recorded.
 * @returns false, and changes nothing, if the module's code can't be rewritten.
 */
export function makeResettable(sections: Sections, { imports, memories }: Definitions): boolean {
  const imported = (kind: number): number => imports.filter((each) => each.kind === kind).length;
  const added: Added = {
    type: sections.count("type"),
    table: imported(KIND.table) + sections.count("table"),
    taint: imported(KIND.global) + sections.count("global"),
  };
  const bodies = sections.read("code", (reader) => rewrite(reader.sized(), added));
  if (!bodies.every((body) => body !== undefined)) return false;

  const firstGlobal = imported(KIND.global);
  const mutables = sections
    .read("global", readGlobal)
    .flatMap(({ isMutable, entry }, at) => (isMutable ? [{ index: firstGlobal + at, entry }] : []))
    .map((global, at) => ({ ...global, copy: added.taint + 1 + at }));
  sections.append("global", [MUTABLE_I32, ...mutables.map(({ entry }) => [...entry])]);

  const start = sections.takeStart();
  const zero = [OP.i32Const, 0];
  const functions: Record<keyof typeof RESET_EXPORTS, number[]> = {
    start: [...(start === undefined ? [] : [OP.call, ...u32(start)]), ...zero],
    saveGlobals: [
      ...mutables.flatMap(({ index, copy }) => copyGlobal(index, copy)),
      ...setGlobal(added.taint, 0),
      ...zero,
    ],
    restoreGlobals: [...mutables.flatMap(({ index, copy }) => copyGlobal(copy, index)), ...zero],
    isTainted: [OP.globalGet, ...u32(added.taint)],
  };
  for (const [key, code] of Object.entries(functions)) {
    const index = imported(KIND.function) + bodies.length;
    const field = name(RESET_EXPORTS[key as keyof typeof functions]);
    sections.append("export", [[...field, KIND.function, ...u32(index)]]);
    sections.append("function", [u32(added.type)]);
    bodies.push(sized(Uint8Array.from([0, ...code, OP.end])));
  }
  sections.replace("code", bodies);
  sections.append("type", [I32_TO_I32]);
  const size = u32(imported(KIND.memory) + memories.length);
  sections.append("table", [[FUNCREF, LIMITS.hasMaximum, ...size, ...size]]);
  sections.append("export", [[...name(GROW_TABLE_EXPORT), KIND.table, ...u32(added.table)]]);
  return true;
}

function readGlobal(reader: Reader): { isMutable: boolean; entry: Uint8Array } {
  let isMutable = false;
  const entry = reader.span(() => {
    reader.valueType();
    isMutable = reader.byte() !== 0;
    skipConstant(reader);
  });
  return { isMutable, entry };
}

function copyGlobal(from: number, to: number): number[] {
  return [OP.globalGet, ...u32(from), OP.globalSet, ...u32(to)];
}

function setGlobal(index: number, value: 0 | 1): number[] {
  return [OP.i32Const, value, OP.globalSet, ...u32(index)];
}

/** Returns the function's new entry, or `undefined` if an instruction might be missed. */
function rewrite(body: Uint8Array, added: Added): Uint8Array | undefined {
  const reader = new Reader(body);
  skipLocals(reader);
  const parts: Uint8Array[] = [];
  let copied = 0;
  while (!reader.isAtEnd) {
    const start = reader.offset;
    if (skipInstruction(reader) === "unknown") return undefined;
    const opcode = body[start];
    const mayChange =
      opcode === OP.memorySize ||
      opcode === OP.memoryGrow ||
      opcode === OP.tableSet ||
      opcode === OP.bulk;
    const replacement = mayChange && replacementOf(body.subarray(start, reader.offset), added);
    if (!replacement) continue;
    if (parts.length >= 2 * CHANGES_PER_FUNCTION_MAX) return undefined;
    parts.push(body.subarray(copied, start), Uint8Array.from(replacement));
    copied = reader.offset;
  }
  return sized(parts.length === 0 ? body : Buffer.concat([...parts, body.subarray(copied)]));
}

function replacementOf(instruction: Uint8Array, added: Added): number[] | undefined {
  const reader = new Reader(instruction);
  const [opcode, operand] = [reader.byte(), reader.u32()];
  if (opcode === OP.tableSet || opcode === OP.bulk) {
    const taints = opcode === OP.tableSet || TAINTING_BULK_CODES.includes(operand);
    return taints ? [...setGlobal(added.taint, 1), ...instruction] : undefined;
  }
  // A module has at most 16 memories, so an index is the same byte as a signed number.
  const grow = [OP.i32Const, operand, OP.callIndirect, ...u32(added.type), ...u32(added.table)];
  return opcode === OP.memorySize ? [OP.i32Const, 0, ...grow] : grow;
}
