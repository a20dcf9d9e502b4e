import { RunError } from "../../../../core/model/failure.ts";
import { KiB } from "../../../../core/model/resources.ts";
import { engineMessageOf, malformed, name, type Reader, u32 } from "./reader.ts";
import { Sections } from "./sections.ts";
import { watchGrowth } from "./watch-growth.ts";

export const PAGE_BYTES = 64 * KiB;

/** For all of a module's tables together. They live outside its memory, at some 30 bytes each. */
export const TABLE_ENTRIES_MAX = 500_000;

export const MEMORY_IMPORT = { module: "dunlin", name: "memory" };

/** Each caught exception is a heap object of this many values. */
const TAG_VALUES_MAX = 16;

const FUNCTION_TYPE = 0x60;
const TABLE_TYPES = [0x70, 0x6f];
const KIND = { function: 0, table: 1, memory: 2, global: 3, tag: 4 };
const LIMITS = { hasMaximum: 1, shared: 2, is64Bit: 4 };

export interface Limits {
  initial: number;
  maximum?: number;
}

export interface Confined {
  bytes: Uint8Array;
  /** In pages. The host must supply this memory as {@link MEMORY_IMPORT}. */
  memory: Limits | undefined;
}

/**
 * Rewrites a module so that all it can allocate is capped. Its memory becomes an import, so the
 * limit is set per run and one compiled module serves every limit. Its tables get a maximum. What
 * could allocate in any other way is refused.
 * @throws a {@link RunError} whose message reads on from the module's name.
 */
export function confine(module: Uint8Array): Confined {
  const sections = new Sections(module);
  const fitsInTag = sections.read("type", readFunctionType);
  const imports = sections.read("import", readImport);
  const memories = sections.read("memory", readLimits);

  if (memories.length + imports.filter((kind) => kind === KIND.memory).length > 1) {
    throw unsupported("more than one memory");
  }
  // An imported tag was checked in the module that defines it.
  if (!sections.read("tag", readTag).every((type) => fitsInTag[type] ?? true)) {
    throw unsupported(`exceptions that carry references, or more than ${TAG_VALUES_MAX} values`);
  }
  const tables = capTables(sections.read("table", readTable));
  // Only now: a runtime that lacks a feature calls it invalid. And what is added below could make
  // a broken module pass.
  checkValid(module);
  sections.replace("table", tables);

  const [memory] = memories;
  if (memory) {
    sections.replace("memory", []);
    const { module, name: field } = MEMORY_IMPORT;
    sections.append("import", [
      ...name(module),
      ...name(field),
      KIND.memory,
      0,
      ...u32(memory.initial),
    ]);
  }
  watchGrowth(sections, imports.filter((kind) => kind === KIND.global).length);
  return { bytes: sections.encode(), memory };
}

function checkValid(module: Uint8Array): void {
  if (WebAssembly.validate(module as BufferSource)) return;
  try {
    // Compiling is the only way to learn what is wrong.
    new WebAssembly.Module(module as BufferSource);
  } catch (error) {
    throw malformed(engineMessageOf(error));
  }
}

function unsupported(feature: string): RunError {
  return new RunError(
    "UnsupportedFeature",
    `uses ${feature}, which Dunlin can't cap and so does not run`,
    "Build it for plain wasm32-wasip1, with that feature off.",
  );
}

/** Answers whether an exception may carry the type's parameters. */
function readFunctionType(reader: Reader): boolean {
  const form = reader.byte();
  if (form >= 0x4e && form < FUNCTION_TYPE) throw unsupported("garbage-collected types (Wasm GC)");
  if (form !== FUNCTION_TYPE) throw malformed("it has an unknown kind of type");
  const parameters = reader.vector(() => reader.valueType());
  reader.vector(() => reader.valueType());
  return parameters.length <= TAG_VALUES_MAX && parameters.every(({ isNumeric }) => isNumeric);
}

/** Answers with the import's kind. */
function readImport(reader: Reader): number {
  reader.sized();
  reader.sized();
  const kind = reader.byte();
  if (kind === KIND.function) reader.u32();
  else if (kind === KIND.table) readTable(reader);
  else if (kind === KIND.memory) readLimits(reader);
  else if (kind === KIND.tag) readTag(reader);
  else if (kind === KIND.global) {
    reader.valueType();
    reader.byte();
  } else throw malformed("it has an unknown kind of import");
  return kind;
}

function readTag(reader: Reader): number {
  reader.byte();
  return reader.u32();
}

function readLimits(reader: Reader): Limits {
  const flags = reader.byte();
  if (flags & LIMITS.is64Bit) throw unsupported("64-bit addresses (memory64)");
  if (flags & LIMITS.shared) throw unsupported("shared memory (threads)");
  if (flags > LIMITS.hasMaximum) throw unsupported("a custom page size");
  return { initial: reader.u32(), maximum: flags === LIMITS.hasMaximum ? reader.u32() : undefined };
}

function readTable(reader: Reader): Limits & { type: number } {
  const type = reader.byte();
  if (!TABLE_TYPES.includes(type)) throw unsupported("a table of typed references");
  return { type, ...readLimits(reader) };
}

/** Each table gets what it starts with, and an equal share of the rest. */
function capTables(tables: ReturnType<typeof readTable>[]): Uint8Array[] {
  const spare = TABLE_ENTRIES_MAX - tables.reduce((sum, { initial }) => sum + initial, 0);
  if (spare < 0) {
    throw new RunError(
      "TableLimit",
      `starts with more than ${TABLE_ENTRIES_MAX} table entries`,
      "Declare smaller tables.",
    );
  }
  return tables.map(({ type, initial, maximum = Number.POSITIVE_INFINITY }) => {
    const cap = Math.min(maximum, initial + Math.floor(spare / tables.length));
    return Uint8Array.from([type, LIMITS.hasMaximum, ...u32(initial), ...u32(cap)]);
  });
}
