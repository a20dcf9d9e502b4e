// Each file in lazy/ is bundled by itself, and loaded when a script first needs it. That keeps it
// out of the snapshot, which every run copies.

import * as hostInterface from "../host-interface.ts";
import * as buffer from "./buffer.ts";
import * as errors from "./errors.ts";
import * as eventLoop from "./event-loop.ts";
import * as fsSync from "./fs-sync.ts";
import * as hostModule from "./host.ts";
import * as inspect from "./inspect.ts";
import * as random from "./random.ts";
import * as text from "./text.ts";

export type Call = (...args: unknown[]) => unknown;
type Module = { exports: Record<string, unknown> };

/** The files of the snapshot that those in lazy/ may import. */
const SHARED: Record<string, object> = {
  "../../host-interface.ts": hostInterface,
  "../buffer.ts": buffer,
  "../errors.ts": errors,
  "../event-loop.ts": eventLoop,
  "../fs-sync.ts": fsSync,
  "../host.ts": hostModule,
  "../inspect.ts": inspect,
  "../random.ts": random,
  "../text.ts": text,
};

const loaded = new Map<string, Module>();

function resolve(specifier: string): unknown {
  if (specifier.startsWith("./")) return lazy(specifier.slice(2, -".ts".length));
  // readable-stream asks for "process/", to get npm's package and not Node's module.
  return SHARED[specifier] ?? globalThis.require(specifier.replace(/\/$/, ""));
}

export function lazy(name: string): Record<string, unknown> {
  let module = loaded.get(name);
  if (!module) {
    module = { exports: {} };
    (hostModule.host.loadLazy(name) as Call)(module, resolve);
    loaded.set(name, module);
  }
  return module.exports;
}

/** A function that loads its file when it is first called. */
export function lazyFunction(file: string, name: string): Call {
  return (...args) => (lazy(file)[name] as Call)(...args);
}
