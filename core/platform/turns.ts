import { abortable, type Deferred, deferred } from "./promises.ts";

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

/** Lets a fixed number of calls run at once. The others wait in order. */
export class Semaphore {
  readonly #waiters = new Set<Deferred>();
  #free: number;

  constructor(count: number) {
    this.#free = count;
  }

  /** @throws the signal's reason if it aborts while the call waits. */
  async take<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    const turn = deferred();
    this.#waiters.add(turn);
    this.#admit();
    try {
      await abortable(turn.promise, signal);
      return await work();
    } finally {
      if (!this.#waiters.delete(turn)) this.#free++;
      this.#admit();
    }
  }

  #admit(): void {
    const [next] = this.#waiters;
    if (!next || this.#free === 0) return;
    this.#free--;
    this.#waiters.delete(next);
    next.resolve();
  }
}
