import { readFileSync } from "node:fs";
import { MiB } from "../../../../core/base/units.ts";
import { isComponent } from "../../../../core/model/task/component.ts";
import { engineMessageOf, malformed } from "../../../../core/model/wasm/reader.ts";
import { type Confined, confine, type Rewrite } from "../binary/confine.ts";
import { decodeMessage, type Transpiled } from "../runner-protocol.ts";
import { callHost } from "../to-host/stdio.ts";

const CACHED_MODULES_MAX = 32;
const SOURCE_BYTES_MAX = 32 * MiB;

export interface Compiled extends Omit<Confined, "bytes"> {
  module: WebAssembly.Module;
  imports: WebAssembly.ModuleImportDescriptor[];
  sourceBytes: number;
}

/** A component, as jco's glue and its core modules. */
export interface Component {
  instantiate(
    moduleNamed: (name: string) => Compiled | undefined,
    imports: object,
    instantiateCore: (compiled: Compiled, imports?: WebAssembly.Imports) => WebAssembly.Instance,
  ): Record<string, unknown>;
  exports: string[];
  modules: Map<string, Compiled>;
  sourceBytes: number;
}

/** What makes a program resettable. */
export interface Rewrites {
  module: Rewrite;
  glue(code: string): string;
}

/** An LRU cache of compiled modules, by digest. */
export class ModuleCache {
  readonly #modules = new Map<string, Compiled | Component>();
  #sourceBytes = 0;

  get sourceBytes(): number {
    return this.#sourceBytes;
  }

  /** `read` is called only if the module is not cached. */
  get(digest: string, read: () => Uint8Array, rewrite?: Rewrites): Compiled | Component {
    const key = rewrite ? `${digest} resettable` : digest;
    let compiled = this.#modules.get(key);
    if (compiled) this.#modules.delete(key);
    else {
      const source = read();
      compiled = isComponent(source)
        ? compileComponent(digest, source, rewrite)
        : compile(source, rewrite);
      this.#sourceBytes += compiled.sourceBytes;
      this.#evict();
    }
    this.#modules.set(key, compiled);
    return compiled;
  }

  #evict(): void {
    for (const [digest, { sourceBytes }] of this.#modules) {
      if (this.#modules.size < CACHED_MODULES_MAX && this.#sourceBytes <= SOURCE_BYTES_MAX) return;
      this.#modules.delete(digest);
      this.#sourceBytes -= sourceBytes;
    }
  }
}

export function compile(source: Uint8Array, rewrite?: Rewrites): Compiled {
  const { bytes, ...layout } = confine(source, rewrite?.module);
  try {
    const module = new WebAssembly.Module(bytes as BufferSource);
    return {
      module,
      imports: WebAssembly.Module.imports(module),
      ...layout,
      sourceBytes: source.length,
    };
  } catch (error) {
    // The additions may have met a limit of the runtime, or a name that the module has taken.
    if (layout.isResettable) return compile(source);
    throw malformed(engineMessageOf(error));
  }
}

/** The agent caches transpiled components, so the source is sent only after a cache miss. */
function compileComponent(digest: string, source: Uint8Array, rewrite?: Rewrites): Component {
  const call = { op: "transpile", digest } as const;
  const path = callHost(call).head.path ?? callHost(call, source).head.path ?? "";
  const { head, bytes = new Uint8Array() } = decodeMessage<Transpiled>(readFileSync(path));
  const modules = new Map<string, Compiled>();
  let start = 0;
  for (const { name, size } of head.modules) {
    modules.set(name, compile(bytes.subarray(start, start + size), rewrite));
    start += size;
  }
  const instantiate = new Function(
    rewrite?.glue(head.glue) ?? head.glue,
  )() as Component["instantiate"];
  return { instantiate, exports: head.exports, modules, sourceBytes: start + head.glue.length };
}
