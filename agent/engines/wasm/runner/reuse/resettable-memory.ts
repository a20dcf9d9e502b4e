import { KIND } from "../../../../../core/model/wasm/definitions.ts";
import { name } from "../../../../../core/model/wasm/reader.ts";
import { Sections } from "../../../../../core/model/wasm/sections.ts";
import { PAGE_BYTES } from "../../binary/confine.ts";
import { MemoryImage } from "../memory-image.ts";
import { I32_TO_I32 } from "./make-resettable.ts";

/** A table holds only Wasm functions, so this module imports a function and exports it again. */
const WRAPPER = ((): WebAssembly.Module => {
  const sections = Sections.empty();
  sections.append("type", [I32_TO_I32]);
  sections.append("import", [[...name("host"), ...name("grow"), KIND.function, 0]]);
  sections.append("export", [[...name("grow"), KIND.function, 0]]);
  return new WebAssembly.Module(sections.encode() as BufferSource);
})();

/**
 * A memory that seems to shrink when it is reset. The pages that it had gained are zeroed, and are
 * handed out again by the next `memory.grow`. Until then, an access to them does not trap.
 */
export class ResettableMemory {
  /** What a resettable module calls in place of `memory.grow`. */
  readonly grow: unknown;
  readonly #memory: WebAssembly.Memory;
  #image: MemoryImage | undefined;
  #sparePages = 0;

  constructor(memory: WebAssembly.Memory) {
    this.#memory = memory;
    const host = { grow: (pages: number): number => this.#grow(pages >>> 0) };
    this.grow = new WebAssembly.Instance(WRAPPER, { host }).exports.grow;
  }

  get byteLength(): number {
    return this.#memory.buffer.byteLength;
  }

  get dataBytes(): number {
    return this.#image?.dataBytes ?? 0;
  }

  /** The size of the pages that the guest has not asked for again. */
  get spareBytes(): number {
    return this.#sparePages * PAGE_BYTES;
  }

  save(): void {
    this.#image = new MemoryImage(this.#memory);
  }

  reset(): void {
    if (!this.#image) throw new Error("the memory was never saved");
    this.#image.overwrite(this.#memory);
    this.#sparePages = (this.byteLength - this.#image.byteLength) / PAGE_BYTES;
  }

  #grow(pages: number): number {
    const before = this.byteLength / PAGE_BYTES - this.#sparePages;
    try {
      if (pages > this.#sparePages) this.#memory.grow(pages - this.#sparePages);
    } catch {
      // The memory's own maximum enforces the task's limit.
      return -1;
    }
    this.#sparePages = Math.max(0, this.#sparePages - pages);
    return before;
  }
}
