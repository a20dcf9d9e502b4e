import { DunlinError } from "../../core/base/errors.ts";

/** The memory that a chunk costs in addition to its bytes. It matters if bytes arrive one at a time. */
const CHUNK_OVERHEAD_BYTES = 256;

/** Bounds the memory of arriving bodies. The longest idle are refused, so they can't block an active one. */
export class BodyBudget {
  readonly #bytesMax: number;
  /** Each body's size, by the controller that aborts it. The body that has been idle longest is first. */
  readonly #bodies = new Map<AbortController, number>();
  #bytes = 0;

  constructor(bytesMax: number) {
    this.#bytesMax = bytesMax;
  }

  charge(body: AbortController, chunk: Uint8Array): void {
    const size = this.release(body) + chunk.length + CHUNK_OVERHEAD_BYTES;
    this.#bodies.set(body, size);
    this.#bytes += size;
    for (const idle of this.#bodies.keys()) {
      if (this.#bytes <= this.#bytesMax) return;
      this.release(idle);
      idle.abort(
        new DunlinError(
          "ResourceExhausted",
          "Too many large requests are arriving at once",
          "Try again shortly.",
        ),
      );
    }
  }

  /** Returns the bytes that were charged to the body. */
  release(body: AbortController): number {
    const size = this.#bodies.get(body) ?? 0;
    this.#bodies.delete(body);
    this.#bytes -= size;
    return size;
  }
}
