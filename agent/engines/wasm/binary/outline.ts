import { RunError } from "../../../../core/base/failure.ts";
import { KiB } from "../../../../core/base/units.ts";
import {
  COMPONENT_SECTION,
  sectionsOfComponent,
} from "../../../../core/model/wasm/component-sections.ts";
import { readDefinitions } from "../../../../core/model/wasm/definitions.ts";
import { name, sized, u32 } from "../../../../core/model/wasm/reader.ts";
import { HEADER_BYTES, Sections } from "../../../../core/model/wasm/sections.ts";
import { sha256 } from "../../../../core/platform/ids.ts";

/** Smaller modules cost little to transpile. */
const OUTLINED_BYTES_MIN = 256 * KiB;
/** A function body with no locals and the instruction `unreachable`. */
const TRAPPING_BODY = sized(Uint8Array.of(0, 0x00, 0x0b));
const CUSTOM_SECTION = 0;

export interface Outline {
  component: Uint8Array;
  /** The module that an outlined module stands for. Any other module is returned as it is. */
  restore(module: Uint8Array): Uint8Array;
}

/**
 * Takes the code and the data out of a component's large modules. jco reads only their types, and
 * would copy the rest several times. The runner validates each whole module before it runs.
 */
export function outlineOf(component: Uint8Array): Outline {
  try {
    return outlineComponent(component);
  } catch (error) {
    if (!(error instanceof RunError)) throw error;
    // jco or the runner explains what is wrong with it.
    return { component, restore: (module) => module };
  }
}

function outlineComponent(component: Uint8Array): Outline {
  const originals = new Map<string, Uint8Array>();
  const parts = sectionsOfComponent(component).flatMap(({ id, body }, index) => {
    const isLarge = id === COMPONENT_SECTION.coreModule && body.length >= OUTLINED_BYTES_MIN;
    const outlined = isLarge ? outlineModule(body, index) : undefined;
    if (outlined) originals.set(sha256(outlined), body);
    return [Uint8Array.of(id), sized(outlined ?? body)];
  });
  return {
    component: Buffer.concat([component.subarray(0, HEADER_BYTES), ...parts]),
    restore: (module) => originals.get(sha256(module)) ?? module,
  };
}

function outlineModule(module: Uint8Array, index: number): Uint8Array | undefined {
  const sections = new Sections(module);
  readDefinitions(sections);
  // jco rewrites the code of a module that has several memories.
  if (sections.scan.features.has("multi-memory")) return undefined;
  sections.replace("code", new Array(sections.count("code")).fill(TRAPPING_BODY));
  sections.replace("data", []);
  sections.replace("dataCount", []);
  // The index keeps two modules apart that differ only in what was taken out.
  const mark = sized(Uint8Array.from([...name("outline"), ...u32(index)]));
  return Buffer.concat([sections.encode(), Uint8Array.of(CUSTOM_SECTION), mark]);
}
