import type { ModuleSource } from "../spec.ts";
import type { EngineDescriptor } from "./descriptor.ts";
import { SCRIPT, type ScriptParams } from "./script.ts";

/** The interface of `interpreters/python/wit/interpreter.wit`. */
export const PYTHON_HOST = { name: "dunlin:python/host", version: "1.0.0" } as const;

export interface PythonParams extends ScriptParams {
  /** The fleet's interpreter at the time of submission. The orchestrator sets it. */
  Interpreter?: ModuleSource;
}

export const PYTHON: EngineDescriptor<PythonParams> = {
  ...SCRIPT,
  modules: ({ Interpreter, File }) => [Interpreter ?? [], File ?? []].flat(),
};
