import { host } from "../host.ts";

/** The host holds a limited number of hashes and zlib streams, and a script may drop one unfinished. */
export class HostObjects<Result> {
  readonly #owners = new Map<number, WeakRef<object>>();
  readonly #close: (handle: number) => Result;

  constructor(close: (handle: number) => Result) {
    this.#close = close;
  }

  /** At the limit, it first closes the objects whose owners are gone. */
  open(owner: object, create: () => number): number {
    let handle: number;
    try {
      handle = create();
    } catch {
      host.collectGarbage();
      for (const [each, reference] of this.#owners) if (!reference.deref()) this.close(each);
      handle = create();
    }
    this.#owners.set(handle, new WeakRef(owner));
    return handle;
  }

  close(handle: number): Result {
    this.#owners.delete(handle);
    return this.#close(handle);
  }
}
