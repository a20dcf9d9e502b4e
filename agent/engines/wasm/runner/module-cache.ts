import { messageOf } from "../../../../core/model/errors.ts";
import { RunError } from "../../../../core/model/failure.ts";
import { MiB } from "../../../../core/model/resources.ts";
import { type Confined, confine } from "../binary/confine.ts";

const MODULES_MAX = 32;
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
      if (this.#modules.size < MODULES_MAX && this.#sourceBytes <= SOURCE_BYTES_MAX) return;
      this.#modules.delete(digest);
      this.#sourceBytes -= sourceBytes;
    }
  }
}

function compile(source: Uint8Array): Compiled {
  const { bytes, memory } = confine(source);
  try {
    // Confining adds to a module, which could make a broken one pass.
    if (!WebAssembly.validate(source as BufferSource))
      new WebAssembly.Module(source as BufferSource);
    const module = new WebAssembly.Module(bytes as BufferSource);
    return {
      module,
      imports: WebAssembly.Module.imports(module),
      memory,
      sourceBytes: source.length,
    };
  } catch (error) {
    throw new RunError(
      "InvalidModule",
      `is not valid WebAssembly: ${messageOf(error).replace(/^WebAssembly\.Module(\(\):)? /, "")}`,
      "Build it again for wasm32-wasip1, and check that the whole file was sent.",
    );
  }
}
