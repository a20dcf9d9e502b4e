import { KIND } from "../../../../core/model/wasm/definitions.ts";
import {
  type Growth,
  skipInstruction,
  skipLocals,
} from "../../../../core/model/wasm/instructions.ts";
import { name, Reader, sized, u32 } from "../../../../core/model/wasm/reader.ts";
import type { Sections } from "../../../../core/model/wasm/sections.ts";

/** Exported globals that hold the result of the module's latest `grow`: -1 if it was refused. */
export const GROW_RESULT_EXPORTS: Record<Growth, string> = {
  memory: "dunlin:memory.grow",
  table: "dunlin:table.grow",
};

const GLOBAL_GET = 0x23;
const GLOBAL_SET = 0x24;
/** `(global (mut i32) (i32.const 0))` */
const MUTABLE_I32 = [0x7f, 1, 0x41, 0, 0x0b];

/** The lowest limits among the runtimes. What is added here must not push a valid module past them. */
const RUNTIME_LIMITS = { functionBytes: 7_654_321, exports: 100_000, globals: 1_000_000 };

/** This is far more than a compiler emits, and bounds the memory for rewriting one function. */
const WATCHED_PER_FUNCTION_MAX = 10_000;

/**
 * The first bytes of `memory.grow` on memory 0 and of `table.grow`, with a short or a padded
 * number.
 */
const OPCODES = ["4000", "4080", "fc0f", "fc8f"].map((hex) => Buffer.from(hex, "hex"));

/**
 * Lets the host see that a guest was refused memory, which no runtime reports. The result only
 * explains failures, so the caps hold even if an instruction is missed.
 */
export function watchGrowth(sections: Sections, importedGlobals: number): void {
  const added = Object.keys(GROW_RESULT_EXPORTS).length;
  if (
    sections.count("export") + added > RUNTIME_LIMITS.exports ||
    importedGlobals + sections.count("global") + added > RUNTIME_LIMITS.globals
  )
    return;
  const addRecorder = (growth: Growth): Uint8Array => {
    const index = u32(importedGlobals + sections.count("global"));
    sections.append("global", [MUTABLE_I32]);
    sections.append("export", [[...name(GROW_RESULT_EXPORTS[growth]), KIND.global, ...index]]);
    return Uint8Array.from([GLOBAL_SET, ...index, GLOBAL_GET, ...index]);
  };
  const recorders = { memory: addRecorder("memory"), table: addRecorder("table") };
  const hasOtherMemories = sections.scan.features.has("multi-memory");
  const bodies = sections.read("code", (reader) => {
    const body = reader.sized();
    return sized(hasOtherMemories || mayGrow(body) ? instrument(body, recorders) : body);
  });
  sections.replace("code", bodies);
}

function mayGrow(body: Uint8Array): boolean {
  const haystack = Buffer.from(body.buffer, body.byteOffset, body.length);
  return OPCODES.some((opcode) => haystack.includes(opcode));
}

function instrument(body: Uint8Array, recorders: Record<Growth, Uint8Array>): Uint8Array {
  const reader = new Reader(body);
  skipLocals(reader);
  const parts: Uint8Array[] = [];
  let copied = 0;
  while (!reader.isAtEnd && parts.length < 2 * WATCHED_PER_FUNCTION_MAX) {
    const found = skipInstruction(reader);
    if (found === "unknown") break;
    if (found === "other") continue;
    parts.push(body.subarray(copied, reader.offset), recorders[found]);
    copied = reader.offset;
  }
  const instrumented = Buffer.concat([...parts, body.subarray(copied)]);
  return instrumented.length > RUNTIME_LIMITS.functionBytes ? body : instrumented;
}
