/** An S3 service's time. Once it is set, jumps of the local wall clock do not affect it. */
export class SigningClock {
  readonly #guessMs: () => number;
  /** The offset from the monotonic clock. */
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
