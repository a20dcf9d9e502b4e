/** The time by an S3 service's clock. Once it has been told, it no longer cares how ours jumps. */
export class SigningClock {
  readonly #guessMs: () => number;
  /** From the monotonic clock. */
  #offsetMs: number | undefined;

  constructor(guessMs: () => number = Date.now) {
    this.#guessMs = guessMs;
  }

  nowMs(): number {
    return this.#offsetMs === undefined ? this.#guessMs() : performance.now() + this.#offsetMs;
  }

  set(serverMs: number): void {
    this.#offsetMs = serverMs - performance.now();
  }
}
