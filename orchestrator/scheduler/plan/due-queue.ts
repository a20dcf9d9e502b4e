interface Entry {
  key: string;
  dueMs: number;
  /** The entry's index in the heap. */
  at: number;
}

/** Keys with a deadline each, in a binary heap. A change costs O(log n). */
export class DueQueue {
  readonly #heap: Entry[] = [];
  readonly #entries = new Map<string, Entry>();

  /** The earliest deadline, or `Infinity` if there is none. */
  get firstMs(): number {
    return this.#heap[0]?.dueMs ?? Number.POSITIVE_INFINITY;
  }

  /** A deadline of `Infinity` removes the key. */
  set(key: string, dueMs: number): void {
    const known = this.#entries.get(key);
    if (Number.isFinite(dueMs)) {
      const entry = known ?? { key, dueMs, at: this.#heap.length };
      entry.dueMs = dueMs;
      this.#entries.set(key, entry);
      this.#settle(entry, entry.at);
    } else if (known) {
      this.#entries.delete(key);
      const last = this.#heap.pop() as Entry;
      if (last !== known) this.#settle(last, known.at);
    }
  }

  /** Up to `countMax` of the keys that are due by this time. */
  dueBy(nowMs: number, countMax: number): string[] {
    const keys: string[] = [];
    for (const open = [0]; open.length > 0 && keys.length < countMax; ) {
      const entry = this.#heap[open.shift() as number];
      if (!entry || entry.dueMs > nowMs) continue;
      keys.push(entry.key);
      open.push(2 * entry.at + 1, 2 * entry.at + 2);
    }
    return keys;
  }

  /** Puts the entry into the heap, by moving it up or down from a position that is free. */
  #settle(entry: Entry, from: number): void {
    const heap = this.#heap;
    let at = from;
    for (;;) {
      const parent = at > 0 ? heap[(at - 1) >> 1] : undefined;
      const [left, right] = [heap[2 * at + 1], heap[2 * at + 2]];
      const child = left && right && right.dueMs < left.dueMs ? right : left;
      const displaced =
        parent && parent.dueMs > entry.dueMs ? parent : child && child.dueMs < entry.dueMs && child;
      if (!displaced) break;
      heap[at] = displaced;
      [at, displaced.at] = [displaced.at, at];
    }
    heap[at] = entry;
    entry.at = at;
  }
}
