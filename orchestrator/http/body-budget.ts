import { DunlinError } from "../../core/base/errors.ts";

/** A chunk costs this much memory beside its bytes, which matters if they come one at a time. */
const CHUNK_OVERHEAD_BYTES = 256;

/**
 * Bounds the memory of the request bodies that are still arriving. Over the limit it refuses those
 * that have been silent longest, so stalled requests can't keep out one that is moving.
 */
export class BodyBudget {
  readonly #bytesMax: number;
  /** Each body's size, by the controller that refuses it. The one silent longest is first. */
  readonly #bodies = new Map<AbortController, number>();
  #bytes = 0;

  constructor(bytesMax: number) {
    this.#bytesMax = bytesMax;
  }

  charge(body: AbortController, chunk: Uint8Array): void {
    const size = this.release(body) + chunk.length + CHUNK_OVERHEAD_BYTES;
    this.#bodies.set(body, size);
    this.#bytes += size;
    for (const silent of this.#bodies.keys()) {
      if (this.#bytes <= this.#bytesMax) return;
      this.release(silent);
      silent.abort(
        new DunlinError(
          "ResourceExhausted",
          "Too many large requests are arriving at once",
          "Try again shortly.",
        ),
      );
    }
  }

  /** Answers with what the body had been charged. */
  release(body: AbortController): number {
    const size = this.#bodies.get(body) ?? 0;
    this.#bodies.delete(body);
    this.#bytes -= size;
    return size;
  }
}
