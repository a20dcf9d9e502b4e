/** A mutex for each name: calls with the same name run one at a time, in order. */
export class KeyedMutex {
  readonly #last = new Map<string, Promise<unknown>>();

  isTaken(name: string): boolean {
    return this.#last.has(name);
  }

  async take<T>(name: string, work: () => Promise<T>): Promise<T> {
    const turn = (this.#last.get(name) ?? Promise.resolve()).then(work, work);
    this.#last.set(name, turn);
    try {
      return await turn;
    } finally {
      if (this.#last.get(name) === turn) this.#last.delete(name);
    }
  }
}
