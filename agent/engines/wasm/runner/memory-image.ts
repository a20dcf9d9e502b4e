import { PAGE_BYTES } from "../binary/confine.ts";

/** Linux gives memory out in pages of this size, and a page that is never written costs nothing. */
const SYSTEM_PAGE_BYTES = 4096;

/** A copy of a memory, without its pages of zeros. */
export class MemoryImage {
  readonly byteLength: number;
  /** The size of the parts that are not zero. */
  readonly dataBytes: number;
  readonly #parts: { at: number; bytes: Uint8Array }[] = [];

  constructor(memory: WebAssembly.Memory) {
    const [all, zeros] = [Buffer.from(memory.buffer), Buffer.alloc(SYSTEM_PAGE_BYTES)];
    let start = 0;
    for (let at = 0; at <= all.length; at += SYSTEM_PAGE_BYTES) {
      if (at < all.length && !zeros.equals(all.subarray(at, at + SYSTEM_PAGE_BYTES))) continue;
      if (at > start)
        this.#parts.push({ at: start, bytes: new Uint8Array(all.subarray(start, at)) });
      start = at + SYSTEM_PAGE_BYTES;
    }
    this.byteLength = all.length;
    this.dataBytes = this.#parts.reduce((sum, { bytes }) => sum + bytes.length, 0);
  }

  /** The memory may hold only a module's own data, because the pages of zeros are not written. */
  copyToNew(memory: WebAssembly.Memory): void {
    memory.grow((this.byteLength - memory.buffer.byteLength) / PAGE_BYTES);
    const all = new Uint8Array(memory.buffer);
    for (const { at, bytes } of this.#parts) all.set(bytes, at);
  }

  /** Writes every byte of the memory, which may have grown past the image. */
  overwrite(memory: WebAssembly.Memory): void {
    const all = new Uint8Array(memory.buffer);
    let end = 0;
    for (const { at, bytes } of this.#parts) {
      all.fill(0, end, at).set(bytes, at);
      end = at + bytes.length;
    }
    all.fill(0, end);
  }
}
