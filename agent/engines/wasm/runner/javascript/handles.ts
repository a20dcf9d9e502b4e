/** The objects that the host holds for one script. They lie outside its memory, so their number is limited. */
export class Handles<T> {
  readonly #open = new Map<number, T>();
  readonly #what: string;
  readonly #countMax: number;
  #last = 0;

  constructor(what: string, countMax: number) {
    this.#what = what;
    this.#countMax = countMax;
  }

  add(create: () => T): number {
    if (this.#open.size >= this.#countMax)
      throw new RangeError(`A script may have ${this.#countMax} unfinished ${this.#what} at once`);
    this.#open.set(++this.#last, create());
    return this.#last;
  }

  get(handle: number): T {
    const found = this.#open.get(handle);
    if (found === undefined) throw new Error(`One of the ${this.#what} was used after its end`);
    return found;
  }

  remove(handle: number): T | undefined {
    const found = this.#open.get(handle);
    this.#open.delete(handle);
    return found;
  }
}
