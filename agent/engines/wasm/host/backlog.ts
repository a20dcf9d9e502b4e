import { deferred } from "../../../../core/platform/promises.ts";

/** A bounded queue of items that a guest has not yet asked for. It ends when the signal aborts. */
export class Backlog<T> {
  readonly #items: T[] = [];
  readonly #lengthMax: number;
  readonly #signal: AbortSignal;
  #changed = deferred();

  constructor(lengthMax: number, signal: AbortSignal) {
    this.#lengthMax = lengthMax;
    this.#signal = signal;
    signal.addEventListener("abort", () => this.#changed.resolve());
  }

  /** Returns false if the queue is full or has ended. */
  offer(item: T): boolean {
    if (this.#items.length >= this.#lengthMax || this.#signal.aborted) return false;
    this.#items.push(item);
    this.#changed.resolve();
    return true;
  }

  /** Removes and returns the items that are still queued. */
  drain(): T[] {
    return this.#items.splice(0);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<T> {
    while (!this.#signal.aborted) {
      const item = this.#items.shift();
      if (item !== undefined) yield item;
      else {
        this.#changed = deferred();
        await this.#changed.promise;
      }
    }
  }
}
