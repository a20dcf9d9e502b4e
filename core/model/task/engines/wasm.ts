import type { ModuleRef } from "../spec.ts";
import type { EngineDescriptor } from "./descriptor.ts";

export interface WasmParams {
  EntryModule: ModuleRef;
  Entrypoint: string;
  Parameters: string[];
  EnvironmentVariables: Record<string, string>;
  ImportModules: ModuleRef[];
}

export const WASM: EngineDescriptor<WasmParams> = {
  sandbox: "runner",
  defaults: { CPU: "100m", Memory: "128MiB" },
  modules: ({ EntryModule, ImportModules }) => [EntryModule, ...ImportModules],
  replaceModules(params, replace) {
    params.EntryModule = replace(params.EntryModule);
    params.ImportModules = params.ImportModules.map(replace);
  },
  replaceVariables({ EnvironmentVariables: variables }, replace) {
    for (const [name, value] of Object.entries(variables)) variables[name] = replace(value);
  },
};
