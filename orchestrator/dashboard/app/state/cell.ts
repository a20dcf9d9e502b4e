import { useEffect, useState } from "preact/hooks";

/** A value that outlives components, and that they can watch. */
export class Cell<T> {
  #value: T;
  readonly #watchers = new Set<(value: T) => void>();

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set(value: T): void {
    this.#value = value;
    for (const watcher of this.#watchers) watcher(value);
  }

  watch(watcher: (value: T) => void): () => void {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }
}

export function useCell<T>(cell: Cell<T>): T {
  const [, redraw] = useState(cell.value);
  useEffect(() => {
    redraw(cell.value);
    return cell.watch(redraw);
  }, [cell]);
  return cell.value;
}
