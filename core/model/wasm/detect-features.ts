import { RunError } from "../../base/failure.ts";
import { isComponent } from "../task/component.ts";
import { COMPONENT_SECTION, sectionsOfComponent } from "./component-sections.ts";
import { KIND, readDefinitions, skipGlobalType } from "./definitions.ts";
import { WASM_FEATURES, type WasmFeature } from "./features.ts";
import { skipConstant, skipInstruction, skipLocals } from "./instructions.ts";
import { malformed, Reader, Scan, ScanEnded } from "./reader.ts";
import { Sections } from "./sections.ts";

const NESTING_SECTIONS: number[] = [COMPONENT_SECTION.coreModule, COMPONENT_SECTION.component];
const NESTING_DEPTH_MAX = 16;

const SEGMENT = { isNotActive: 1, namesTarget: 2, hasExpressions: 4 };

/**
 * The features that a module or a component uses. A binary that is unreadable or unsupported has
 * none, since the runner explains such a problem best.
 * @param stepsMax bounds the time that this takes, at the price of missing features. A step is about
 * a byte of code.
 */
export function detectFeatures(binary: Uint8Array, stepsMax?: number): WasmFeature[] {
  const scan = new Scan(stepsMax);
  try {
    const modules = coreModulesOf(binary, scan, 0);
    // Code comes last, since it is most of the work and the least likely to use a rare feature.
    for (const sections of modules) scanDeclarations(sections);
    for (const sections of modules) sections.read("code", scanFunction);
  } catch (error) {
    if (error instanceof RunError) return [];
    if (!(error instanceof ScanEnded)) throw error;
  }
  return WASM_FEATURES.filter((feature) => scan.features.has(feature));
}

function coreModulesOf(binary: Uint8Array, scan: Scan, depth: number): Sections[] {
  if (!isComponent(binary)) return [new Sections(binary, scan)];
  if (depth > NESTING_DEPTH_MAX) throw malformed("its components nest too deeply");
  return sectionsOfComponent(binary, scan)
    .filter(({ id }) => NESTING_SECTIONS.includes(id))
    .flatMap(({ body }) => coreModulesOf(body, scan, depth + 1));
}

function scanDeclarations(sections: Sections): void {
  const { imports } = readDefinitions(sections);
  const importedGlobals = imports.filter(({ kind }) => kind === KIND.global).length;
  const constant = (reader: Reader): void => skipConstant(reader, importedGlobals);
  const placement = (reader: Reader): number => {
    const flags = reader.u32();
    if (flags & SEGMENT.isNotActive) return flags;
    if (flags & SEGMENT.namesTarget) reader.u32();
    constant(reader);
    return flags;
  };
  sections.read("global", (reader) => {
    skipGlobalType(reader);
    constant(reader);
  });
  sections.read("element", (reader) => {
    const flags = placement(reader);
    if (flags & (SEGMENT.isNotActive | SEGMENT.namesTarget)) reader.valueType();
    reader.vector(() => (flags & SEGMENT.hasExpressions ? constant(reader) : reader.u32()));
  });
  sections.read("data", (reader) => {
    placement(reader);
    reader.sized();
  });
}

function scanFunction(section: Reader): void {
  const reader = new Reader(section.sized(), section.scan);
  skipLocals(reader);
  while (!reader.isAtEnd)
    if (skipInstruction(reader) === "unknown") throw malformed("it has an unknown instruction");
}
