import { setImmediate } from "node:timers/promises";
import type { Clock } from "./clock.ts";

/** Cuts long work into slices, between which the event loop runs. Callers of one pacer share each slice. */
export class Pacer {
  readonly #clock: Clock;
  readonly #sliceMs: number;
  #endMs = Number.NEGATIVE_INFINITY;
  #nextSlice: Promise<void> | undefined;

  constructor(clock: Clock, sliceMs: number) {
    this.#clock = clock;
    this.#sliceMs = sliceMs;
  }

  /** Call this between small pieces of work. It waits only if the slice is used up. */
  async pause(): Promise<void> {
    while (this.#clock.monotonicMs() >= this.#endMs) {
      this.#nextSlice ??= this.#startSlice();
      await this.#nextSlice;
    }
  }

  async #startSlice(): Promise<void> {
    await setImmediate();
    this.#nextSlice = undefined;
    this.#endMs = this.#clock.monotonicMs() + this.#sliceMs;
  }
}
