export interface Closable {
  close(): Promise<void> | void;
}

/** Closes what was opened, last first. */
export class Cleanup {
  readonly #opened: Closable[] = [];

  /** Adds `close` to the object that `open` builds. If `open` throws, its resources are closed at once. */
  static async build<T extends object>(
    open: (cleanup: Cleanup) => Promise<T>,
  ): Promise<T & { close(): Promise<void> }> {
    const cleanup = new Cleanup();
    try {
      return { ...(await open(cleanup)), close: () => cleanup.close() };
    } catch (error) {
      await cleanup.close();
      throw error;
    }
  }

  add<T extends Closable>(resource: T): T {
    this.#opened.push(resource);
    return resource;
  }

  async close(): Promise<void> {
    for (let last = this.#opened.pop(); last; last = this.#opened.pop()) await last.close();
  }
}
