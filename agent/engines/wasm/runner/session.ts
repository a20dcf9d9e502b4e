import { engineMessageOf } from "../../../../core/model/wasm/reader.ts";
import { isStackOverflow } from "../../../../core/platform/runtime.ts";
import type { RunRequest } from "../runner-protocol.ts";
import type { Wasi } from "../wasip1/wasi.ts";
import type { Compiled, ModuleCache } from "./module-cache.ts";
import type { Store } from "./reuse/store.ts";
import type { Lease, StoreCache } from "./reuse/store-cache.ts";

/** The state of one run inside its runner. */
export interface Session {
  request: RunRequest;
  cache: ModuleCache;
  /** Present if the request has a `reuseKey`. */
  stores?: StoreCache;
  wasi: Wasi;
  /** The live core instances. Their exports record whether a `grow` was refused. */
  instances: Set<WebAssembly.Instance>;
}

/** Returns a program's instances from an earlier run if the request allows that, or else new ones. */
export function instancesFor<Host, Program>(
  { request, stores, instances }: Session,
  modules: Compiled[],
  host: Host,
  create: (store?: Store<Host>) => Program,
): Omit<Lease<Program>, "instances"> {
  if (!stores) return { program: create() };
  const lease = stores.lease(request, modules, host, create);
  for (const instance of lease.instances) instances.add(instance);
  return lease;
}

/** Start functions run here, so this can trap or exit. */
export function instantiateIn<Host>(
  store: Store<Host> | undefined,
  compiled: Compiled,
  imports: WebAssembly.Imports,
): WebAssembly.Instance {
  return (
    store?.instantiate(compiled, imports) ?? new WebAssembly.Instance(compiled.module, imports)
  );
}

export function causeOfTrap(thrown: unknown): string {
  if (isStackOverflow(thrown)) return "its call stack overflowed";
  return thrown instanceof Error
    ? engineMessageOf(thrown)
    : "it threw an exception that it did not catch";
}
