import { RunError } from "../../base/failure.ts";
import { skipConstant } from "./instructions.ts";
import { malformed, type Reader } from "./reader.ts";
import type { Sections } from "./sections.ts";

/** Each caught exception is a heap object of this many values. */
const TAG_VALUES_MAX = 16;

/** A runtime reserves up to 10 GiB of address space for each memory. */
const MEMORIES_MAX = 16;

const TYPE_FORM = { firstOfGc: 0x4e, continuation: 0x5d, function: 0x60 };
const TABLE_WITH_INITIALISER = 0x40;

export const KIND = { function: 0, table: 1, memory: 2, global: 3, tag: 4 } as const;
export const LIMITS = { hasMaximum: 1, shared: 2, is64Bit: 4, hasPageSize: 8 } as const;

export interface Limits {
  initial: number;
  maximum?: number;
}

export interface Table extends Limits {
  /** The bytes of its entry that come before and after its limits. */
  before: Uint8Array;
  after: Uint8Array;
}

export interface Definitions {
  imports: { module: Uint8Array; kind: number }[];
  /** `memories` and `tables` leave out imports. */
  memories: Limits[];
  tables: Table[];
}

/**
 * Reads what a module imports and allocates.
 * @throws a {@link RunError} that names the feature, if the module could allocate in a way that has no cap.
 */
export function readDefinitions(sections: Sections): Definitions {
  const fitsInTag = sections.read("type", readFunctionType);
  const imports = sections.read("import", readImport);
  const memories = sections.read("memory", readLimits);
  const memoryCount = memories.length + imports.filter(({ kind }) => kind === KIND.memory).length;
  if (memoryCount > MEMORIES_MAX) throw unsupported(`more than ${MEMORIES_MAX} memories`);
  if (memoryCount > 1) sections.scan.features.add("multi-memory");
  // An imported tag was checked in the module that defines it.
  if (!sections.read("tag", readTag).every((type) => fitsInTag[type] ?? true)) {
    throw unsupported(`exceptions that carry references, or more than ${TAG_VALUES_MAX} values`);
  }
  return { imports, memories, tables: sections.read("table", readTable) };
}

function unsupported(feature: string): RunError {
  return new RunError(
    "UnsupportedFeature",
    `uses ${feature}, which Dunlin does not run on any node`,
    "Build it for plain wasm32-wasip1, with that feature off.",
  );
}

/** Reads a type, and returns whether an exception may carry its parameters. */
function readFunctionType(reader: Reader): boolean {
  const form = reader.byte();
  if (form === TYPE_FORM.continuation) throw unsupported("continuations (stack switching)");
  if (form >= TYPE_FORM.firstOfGc && form < TYPE_FORM.function)
    throw unsupported("garbage-collected types (Wasm GC)");
  if (form !== TYPE_FORM.function) throw malformed("it has an unknown kind of type");
  const parameters = reader.vector(() => reader.valueType());
  reader.vector(() => reader.valueType());
  return parameters.length <= TAG_VALUES_MAX && parameters.every((type) => type === "number");
}

function readImport(reader: Reader): Definitions["imports"][number] {
  const module = reader.sized();
  reader.sized();
  const kind = reader.byte();
  if (kind === KIND.function) reader.u32();
  else if (kind === KIND.table) readTable(reader);
  else if (kind === KIND.memory) readLimits(reader);
  else if (kind === KIND.tag) readTag(reader);
  else if (kind === KIND.global) skipGlobalType(reader);
  else throw malformed("it has an unknown kind of import");
  return { module, kind };
}

export function skipGlobalType(reader: Reader): void {
  reader.valueType();
  reader.byte();
}

/** Reads a tag, and returns its type's index. */
function readTag(reader: Reader): number {
  // The standard has one byte for its attribute, and V8 takes a number of any length.
  reader.u32();
  return reader.u32();
}

function readLimits(reader: Reader): Limits {
  const flags = reader.byte();
  if (flags >= 2 * LIMITS.hasPageSize) throw malformed("it has an unknown kind of limits");
  if (flags & LIMITS.is64Bit) throw unsupported("64-bit addresses (memory64)");
  if (flags & LIMITS.shared) throw unsupported("shared memory (threads)");
  if (flags & LIMITS.hasPageSize) throw unsupported("a custom page size");
  return { initial: reader.u32(), maximum: flags === LIMITS.hasMaximum ? reader.u32() : undefined };
}

function readTable(reader: Reader): Table {
  const hasInitialiser = reader.bytes[reader.offset] === TABLE_WITH_INITIALISER;
  const before = reader.span(() => {
    if (hasInitialiser) {
      reader.scan.features.add("function-references");
      reader.take(2);
    }
    // Each entry would keep an exception alive, which is far larger than the entry.
    if (reader.valueType() === "exception") throw unsupported("a table of exceptions");
  });
  const limits = readLimits(reader);
  return { ...limits, before, after: reader.span(() => hasInitialiser && skipConstant(reader)) };
}
