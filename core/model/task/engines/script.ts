import type { ModuleRef } from "../spec.ts";
import type { EngineDescriptor } from "./descriptor.ts";

/** A job gives `File` or `Code`. The orchestrator stores what the node runs as `File`, in both cases. */
export interface ScriptParams {
  File?: ModuleRef;
  Code?: string;
  Parameters: string[];
}

/** The engine that runs a file of this name, if the file is a script. */
export function scriptEngineOf(fileName: string): "javascript" | "python" | undefined {
  if (/\.[cm]?[jt]s$/i.test(fileName)) return "javascript";
  return /\.py$/i.test(fileName) ? "python" : undefined;
}

export const SCRIPT: EngineDescriptor<ScriptParams> = {
  sandbox: "runner",
  defaults: { CPU: "100m", Memory: "128MiB" },
  runsHandlers: true,
  setup: "an upgrade",
  modules: ({ File }) => (File === undefined ? [] : [File]),
  replaceModules(params, replace) {
    params.File &&= replace(params.File);
  },
};
