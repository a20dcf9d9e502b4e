import { parseDuration } from "../../../core/base/duration.ts";

/** When a handler's ticks are due. They fall on whole multiples of the interval, by UTC. */
export class Ticks {
  /** Infinite for a trigger without `Every`. */
  nextMs: number;
  readonly #everyMs: number | undefined;

  constructor(every: string | undefined, nowMs: number, storedNextMs?: number) {
    this.#everyMs = every === undefined ? undefined : parseDuration(every);
    this.nextMs = (every && storedNextMs) || this.#after(nowMs);
  }

  /**
   * Takes the tick that is due at or before `atMs`, if there is one. Of several that were missed,
   * only the first is kept, since that ends the window which was open.
   */
  take(atMs: number, nowMs: number): number | undefined {
    // After the clock is set back, the next tick would be far away.
    const dueMs = Math.min(this.nextMs, this.#after(nowMs));
    const untilMs = Math.min(atMs, nowMs);
    this.nextMs = dueMs <= untilMs ? this.#after(untilMs) : dueMs;
    return dueMs <= untilMs ? dueMs : undefined;
  }

  #after(atMs: number): number {
    const everyMs = this.#everyMs;
    return everyMs ? (Math.floor(atMs / everyMs) + 1) * everyMs : Number.POSITIVE_INFINITY;
  }
}
