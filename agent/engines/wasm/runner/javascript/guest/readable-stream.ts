import { defineMethods, missing } from "./errors.ts";

interface Controller<T> {
  enqueue(chunk: T): void;
  close(): void;
  error(reason: unknown): void;
}

interface UnderlyingSource<T> {
  start?(controller: Controller<T>): unknown;
  pull?(controller: Controller<T>): unknown;
  cancel?(reason: unknown): unknown;
}

/** The part of the web's `ReadableStream` that HTTP bodies need. It pulls only when it is read. */
export class ReadableStream<T = Uint8Array> {
  readonly #source: UnderlyingSource<T>;
  readonly #queue: T[] = [];
  #end: { reason?: unknown } | undefined;
  #changed: Promise<void> | undefined;
  #wake = (): void => {};
  /** A call of `start` or `pull` is under way. */
  #isBusy = false;

  readonly #controller: Controller<T> = {
    enqueue: (chunk) => {
      if (this.#end) throw new TypeError("The stream is closed");
      this.#queue.push(chunk);
      this.#wake();
    },
    close: () => this.#finish({}),
    error: (reason) => this.#finish({ reason }),
  };

  constructor(source: UnderlyingSource<T> = {}) {
    this.#source = source;
    this.#ask("start");
  }

  static from<T>(chunks: AsyncIterable<T> | Iterable<T>): ReadableStream<T> {
    const iterator =
      Symbol.asyncIterator in chunks ? chunks[Symbol.asyncIterator]() : chunks[Symbol.iterator]();
    return new ReadableStream({
      async pull(controller) {
        const { done, value } = await iterator.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: () => iterator.return?.(),
    });
  }

  getReader(): {
    read(): Promise<IteratorResult<T>>;
    cancel(): Promise<void>;
    releaseLock(): void;
  } {
    return { read: () => this.#read(), cancel: () => this.cancel(), releaseLock() {} };
  }

  async cancel(reason?: unknown): Promise<void> {
    this.#queue.length = 0;
    if (this.#end) return;
    this.#finish({});
    await this.#source.cancel?.(reason);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<T> {
    try {
      for (let item = await this.#read(); !item.done; item = await this.#read()) yield item.value;
    } finally {
      await this.cancel();
    }
  }

  async #read(): Promise<IteratorResult<T>> {
    while (this.#queue.length === 0 && !this.#end) {
      this.#changed ??= new Promise((resolve) => {
        this.#wake = () => {
          this.#changed = undefined;
          resolve();
        };
      });
      const changed = this.#changed;
      this.#ask("pull");
      await changed;
    }
    if (this.#queue.length > 0) return { done: false, value: this.#queue.shift() as T };
    if (this.#end && "reason" in this.#end) throw this.#end.reason;
    return { done: true, value: undefined };
  }

  #ask(step: "start" | "pull"): void {
    if (this.#isBusy || !this.#source[step]) return;
    this.#isBusy = true;
    const before = this.#changed;
    new Promise((resolve) => resolve(this.#source[step]?.(this.#controller))).then(() => {
      this.#isBusy = false;
      // A reader that began to wait during the call has not had its pull yet.
      if (this.#changed && this.#changed !== before) this.#ask("pull");
    }, this.#controller.error);
  }

  #finish(end: { reason?: unknown }): void {
    this.#end ??= end;
    this.#wake();
  }
}

defineMethods(ReadableStream.prototype, missing("ReadableStream", "pipeThrough pipeTo tee"));
