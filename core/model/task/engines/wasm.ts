import { MiB } from "../../../base/units.ts";
import type { ModuleRef } from "../spec.ts";
import type { EngineDescriptor } from "./descriptor.ts";

export const MODULE_BYTES_MAX = 128 * MiB;

export interface WasmParams {
  EntryModule: ModuleRef;
  Entrypoint: string;
  /** The guest's `argv[0]`, which is otherwise empty. */
  ProgramName?: string;
  Parameters: string[];
  EnvironmentVariables: Record<string, string>;
  ImportModules: ModuleRef[];
}

export const WASM: EngineDescriptor<WasmParams> = {
  sandbox: "runner",
  defaults: { CPU: "100m", Memory: "128MiB" },
  modules: ({ EntryModule, ImportModules }) => [EntryModule, ...ImportModules],
  newerParams: ({ ProgramName }) => (ProgramName === undefined ? [] : ["ProgramName"]),
  replaceModules(params, replace) {
    params.EntryModule = replace(params.EntryModule);
    params.ImportModules = params.ImportModules.map(replace);
  },
  replaceVariables({ EnvironmentVariables: variables }, replace) {
    for (const [name, value] of Object.entries(variables)) variables[name] = replace(value);
  },
};
