import { failure, RunError } from "../../../../core/base/failure.ts";
import { KiB } from "../../../../core/base/units.ts";
import {
  type Definitions,
  KIND,
  LIMITS,
  type Limits,
  readDefinitions,
  type Table,
} from "../../../../core/model/wasm/definitions.ts";
import { detectFeatures } from "../../../../core/model/wasm/detect-features.ts";
import { whyLacksFeatures } from "../../../../core/model/wasm/features.ts";
import {
  engineMessageOf,
  malformed,
  name,
  type Reader,
  u32,
} from "../../../../core/model/wasm/reader.ts";
import { Sections } from "../../../../core/model/wasm/sections.ts";
import { ownSupport } from "./runtime-features.ts";
import { GROW_RESULT_EXPORTS, watchGrowth } from "./watch-growth.ts";

export const PAGE_BYTES = 64 * KiB;

/** The limit for all of a module's tables together. An entry takes some 30 bytes outside its memory. */
export const TABLE_ENTRIES_MAX = 500_000;

/** A confined module imports its own memories from here, by the names "0", "1" and so on. */
export const OWN_MEMORIES = "dunlin:memories";

/** The names of the exports that rewriting adds begin with this. */
export const OWN_EXPORT_PREFIX = "dunlin:";

/** Makes a confined module resettable, and returns whether it could. */
export type Rewrite = (sections: Sections, definitions: Definitions) => boolean;

export interface Confined {
  bytes: Uint8Array;
  /** The limits in pages. The host must supply these memories as {@link OWN_MEMORIES}. */
  memories: Limits[];
  /** The index of the memory that calls to the host refer to, among all that the module imports. */
  mainMemory: number;
  /** A `Rewrite` has changed the module, so only a `Store` may instantiate it. */
  isResettable: boolean;
}

/**
 * Rewrites a module so that everything it can allocate is capped. Its memories become imports, so
 * the limit is set per run and one compiled module serves every limit. Its tables get a maximum. A
 * module that could allocate in any other way is refused.
 * @throws a {@link RunError} whose message is meant to follow the module's name.
 */
export function confine(module: Uint8Array, rewrite?: Rewrite): Confined {
  const sections = new Sections(module);
  const { simdBuild } = sections;
  // A broken module must fail on every node, and not only on those without SIMD.
  return simdBuild &&
    [module, simdBuild].every((each) => WebAssembly.validate(each as BufferSource))
    ? confineBuild(simdBuild, new Sections(simdBuild), rewrite)
    : confineBuild(module, sections, rewrite);
}

function confineBuild(module: Uint8Array, sections: Sections, rewrite?: Rewrite): Confined {
  const { imports, memories, tables } = readDefinitions(sections);
  // Validation follows `readDefinitions`, which names an unsupported feature where a runtime only
  // says "invalid". It precedes the rewriting, whose additions could make a broken module valid.
  checkValid(module);
  const exports = sections.read("export", readExport);
  checkNames(
    "imports from",
    imports.map(({ module }) => textOf(module)),
    [OWN_MEMORIES],
  );
  checkNames(
    "exports",
    exports.map(({ field }) => field),
    Object.values(GROW_RESULT_EXPORTS),
  );

  sections.replace("table", capTables(tables));
  sections.replace("memory", []);
  // Imported memories are numbered before defined ones, so each keeps its index.
  sections.append(
    "import",
    memories.map(({ initial }, index) => [
      ...name(OWN_MEMORIES),
      ...name(String(index)),
      KIND.memory,
      0,
      ...u32(initial),
    ]),
  );
  watchGrowth(sections, imports.filter(({ kind }) => kind === KIND.global).length);
  const main = exports.find(({ field, kind }) => kind === KIND.memory && field === "memory");
  const isResettable = rewrite?.(sections, { imports, memories, tables }) ?? false;
  return { bytes: sections.encode(), memories, mainMemory: main?.index ?? 0, isResettable };
}

function checkValid(module: Uint8Array): void {
  if (WebAssembly.validate(module as BufferSource)) return;
  const wasmFeatures = detectFeatures(module);
  const lack = whyLacksFeatures(wasmFeatures, ownSupport());
  if (lack) {
    const hint =
      "Use a node whose runtime is newer, or build without that feature. `dunlin node describe` lists a node's features.";
    const missing = failure("MissingFeature", `can't run on this node, which ${lack}`, hint);
    throw RunError.from({ ...missing, wasmFeatures });
  }
  try {
    // Compiling is the only way to learn what is wrong.
    new WebAssembly.Module(module as BufferSource);
  } catch (error) {
    throw malformed(engineMessageOf(error));
  }
}

function textOf(bytes: Uint8Array): string {
  return Buffer.from(bytes).toString();
}

function readExport(reader: Reader): { field: string; kind: number; index: number } {
  return { field: textOf(reader.sized()), kind: reader.byte(), index: reader.u32() };
}

function checkNames(use: string, used: string[], reserved: string[]): void {
  const taken = reserved.find((each) => used.includes(each));
  if (taken === undefined) return;
  const message = `${use} ${taken}, a name that Dunlin reserves`;
  throw new RunError("InvalidModule", message, "Use another name.");
}

function capTables(tables: Table[]): Uint8Array[] {
  const maximums = divideLimit(tables, TABLE_ENTRIES_MAX);
  if (!maximums) {
    throw new RunError(
      "TableLimit",
      `starts with more than ${TABLE_ENTRIES_MAX} table entries`,
      "Declare smaller tables.",
    );
  }
  return tables.map(({ before, initial, after }, index) => {
    const limits = [LIMITS.hasMaximum, ...u32(initial), ...u32(maximums[index] ?? initial)];
    return Buffer.concat([before, Uint8Array.from(limits), after]);
  });
}

/**
 * Divides `total` among memories or tables, and returns the maximum of each, or `undefined` if
 * their initial sizes exceed it. Each gets an equal part of the rest, and what one can't use
 * because of its own maximum goes to the others.
 */
export function divideLimit(all: Limits[], total: number): number[] | undefined {
  let spare = all.reduce((left, { initial }) => left - initial, total);
  if (spare < 0) return undefined;
  const maximums = all.map(({ initial }) => initial);
  const byGrowth = all
    .map(({ initial, maximum = total }, index) => ({ index, initial, growth: maximum - initial }))
    .sort((a, b) => a.growth - b.growth);
  for (const [served, { index, initial, growth }] of byGrowth.entries()) {
    const part = Math.min(growth, Math.floor(spare / (all.length - served)));
    maximums[index] = initial + part;
    spare -= part;
  }
  return maximums;
}
