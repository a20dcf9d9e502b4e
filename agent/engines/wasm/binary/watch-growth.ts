import { RunError } from "../../../../core/model/failure.ts";
import { type Growth, skipInstruction } from "./instructions.ts";
import { name, Reader, sized, u32 } from "./reader.ts";
import type { Sections } from "./sections.ts";

/** Exported globals that hold the result of the module's latest `grow`: -1 if it was refused. */
export const GROW_RESULT_EXPORTS: Record<Growth, string> = {
  memory: "dunlin:memory.grow",
  table: "dunlin:table.grow",
};

const GLOBAL_GET = 0x23;
const GLOBAL_SET = 0x24;
const EXPORT_GLOBAL = 3;
/** `(global (mut i32) (i32.const 0))` */
const MUTABLE_I32 = [0x7f, 1, 0x41, 0, 0x0b];

/** How `memory.grow` and `table.grow` start, as compilers write them. */
const OPCODES = ["4000", "4080", "fc0f"].map((hex) => Buffer.from(hex, "hex"));

/**
 * Lets the host see that a guest was refused memory, which no runtime tells it. This only explains
 * failures: the caps hold even where an instruction is missed.
 */
export function watchGrowth(sections: Sections, importedGlobals: number): void {
  sections.read("export", checkExport);
  const addRecorder = (growth: Growth): Uint8Array => {
    const index = u32(importedGlobals + sections.count("global"));
    sections.append("global", MUTABLE_I32);
    sections.append("export", [...name(GROW_RESULT_EXPORTS[growth]), EXPORT_GLOBAL, ...index]);
    return Uint8Array.from([GLOBAL_SET, ...index, GLOBAL_GET, ...index]);
  };
  const recorders = { memory: addRecorder("memory"), table: addRecorder("table") };
  sections.replace(
    "code",
    sections.read("code", (reader) => sized(instrument(reader.sized(), recorders))),
  );
}

/** A second export of one name would make the module invalid. */
function checkExport(reader: Reader): void {
  const exported = Buffer.from(reader.sized()).toString();
  reader.byte();
  reader.u32();
  if (!Object.values(GROW_RESULT_EXPORTS).includes(exported)) return;
  throw new RunError(
    "InvalidModule",
    `exports ${exported}, a name that Dunlin keeps for itself`,
    "Rename that export.",
  );
}

function instrument(body: Uint8Array, recorders: Record<Growth, Uint8Array>): Uint8Array {
  const haystack = Buffer.from(body.buffer, body.byteOffset, body.length);
  if (!OPCODES.some((opcode) => haystack.includes(opcode))) return body;

  const reader = new Reader(body);
  reader.vector(() => [reader.u32(), reader.valueType()]);
  const parts: Uint8Array[] = [];
  let copied = 0;
  while (!reader.isAtEnd) {
    const found = skipInstruction(reader);
    if (found === "unknown") return body;
    if (found === "other") continue;
    parts.push(body.subarray(copied, reader.offset), recorders[found]);
    copied = reader.offset;
  }
  return Buffer.concat([...parts, body.subarray(copied)]);
}
