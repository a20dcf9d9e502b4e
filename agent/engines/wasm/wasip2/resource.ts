/**
 * How jco maps WASI 0.2 to JavaScript: a resource is a class, and a function that returns a `result`
 * throws its error's value. An `Error` that is thrown is a trap.
 */

const DISPOSE: symbol = (Symbol as { dispose?: symbol }).dispose ?? Symbol.for("dispose");

export type Result<T, E = undefined> = { tag: "ok"; val: T } | { tag: "err"; val: E };

/** A resource that releases something when the guest drops it. */
export abstract class Resource {
  protected abstract drop(): void;

  [DISPOSE](): void {
    this.drop();
  }
}

/** Fails a `result` whose error has no value. */
export function refuse(): never {
  throw undefined;
}

/** A part that a guest may take once, such as a message's body. */
export class Once<T> {
  #value: T | undefined;

  constructor(value: T) {
    this.#value = value;
  }

  /** The value, or `undefined` once it has been taken. */
  get left(): T | undefined {
    return this.#value;
  }

  take(): T {
    const value = this.#value ?? refuse();
    this.#value = undefined;
    return value;
  }
}
