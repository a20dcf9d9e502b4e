import { engineMessageOf } from "../../../../core/model/wasm/reader.ts";
import { isStackOverflow } from "../../../../core/platform/runtime.ts";
import type { RunRequest } from "../runner-protocol.ts";
import type { Wasi } from "../wasip1/wasi.ts";
import type { ModuleCache } from "./module-cache.ts";

/** The state of one run inside its runner. */
export interface Session {
  request: RunRequest;
  cache: ModuleCache;
  wasi: Wasi;
  /** The live core instances. Their exports record whether a `grow` was refused. */
  instances: Set<WebAssembly.Instance>;
}

export function causeOfTrap(thrown: unknown): string {
  if (isStackOverflow(thrown)) return "its call stack overflowed";
  return thrown instanceof Error
    ? engineMessageOf(thrown)
    : "it threw an exception that it did not catch";
}
