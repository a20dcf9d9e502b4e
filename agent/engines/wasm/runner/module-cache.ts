import { MiB } from "../../../../core/model/resources.ts";
import { type Confined, confine } from "../binary/confine.ts";
import { engineMessageOf, malformed } from "../binary/reader.ts";

const CACHED_MODULES_MAX = 32;
const SOURCE_BYTES_MAX = 32 * MiB;

export interface Compiled {
  module: WebAssembly.Module;
  imports: WebAssembly.ModuleImportDescriptor[];
  memory: Confined["memory"];
  sourceBytes: number;
}

/** Compiled modules by digest, the least recently used going first. */
export class ModuleCache {
  readonly #modules = new Map<string, Compiled>();
  #sourceBytes = 0;

  /** `read` is called only if the module is not cached. */
  get(digest: string, read: () => Uint8Array): Compiled {
    let compiled = this.#modules.get(digest);
    if (compiled) this.#modules.delete(digest);
    else {
      compiled = compile(read());
      this.#sourceBytes += compiled.sourceBytes;
      this.#evict();
    }
    this.#modules.set(digest, compiled);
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

function compile(source: Uint8Array): Compiled {
  const { bytes, memory } = confine(source);
  try {
    const module = new WebAssembly.Module(bytes as BufferSource);
    return {
      module,
      imports: WebAssembly.Module.imports(module),
      memory,
      sourceBytes: source.length,
    };
  } catch (error) {
    throw malformed(engineMessageOf(error));
  }
}
