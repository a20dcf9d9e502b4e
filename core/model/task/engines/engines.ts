import type { ModuleRef, Spec } from "../spec.ts";
import type { EngineDescriptor } from "./descriptor.ts";
import { DOCKER } from "./docker.ts";
import { FILES } from "./files.ts";
import { PYTHON } from "./python.ts";
import { SCRIPT } from "./script.ts";
import { SQL } from "./sql.ts";
import { WASM } from "./wasm.ts";

const ENGINES = {
  wasm: WASM,
  docker: DOCKER,
  javascript: SCRIPT,
  python: PYTHON,
  sql: SQL,
  files: FILES,
};
export type EngineType = keyof typeof ENGINES;
export const ENGINE_TYPES: string[] = Object.keys(ENGINES);

const BY_TYPE = new Map<string, EngineDescriptor>(Object.entries(ENGINES));

/** A job may name an engine that only a newer agent knows. */
const UNKNOWN: EngineDescriptor = { defaults: DOCKER.defaults };

export function descriptorOf({ Type }: Pick<Spec, "Type">): EngineDescriptor {
  return BY_TYPE.get(Type) ?? UNKNOWN;
}

export function isContainer(engine: Spec): boolean {
  return descriptorOf(engine).sandbox === "container";
}

export function modulesOf(engine: Spec): ModuleRef[] {
  return descriptorOf(engine).modules?.(engine.Params) ?? [];
}

/** Whether the engine runs this source as its code. */
export function isModuleOf(engine: Spec, source: Spec): boolean {
  return modulesOf(engine).some((each) => typeof each !== "string" && each.Source === source);
}

export function imageOf(engine: Spec): string | undefined {
  return descriptorOf(engine).image?.(engine.Params);
}
