import { EventEmitter } from "events";
import type { Chunk, Readable } from "./streams.ts";
import { ChunkJoiner } from "./text.ts";

const DONE: IteratorReturnResult<undefined> = { done: true, value: undefined };

/** Splits a stream into lines, for `line` events or for `for await`. */
export class Interface extends EventEmitter {
  readonly #input: Readable;
  readonly #joiner = new ChunkJoiner("utf8");
  /** The start of a line whose end has not been read. */
  #partial = "";
  #endedWithReturn = false;
  #isClosed = false;
  #onLines: ((lines: string[]) => void) | undefined;

  constructor(input: Readable) {
    super();
    this.#input = input;
    input.on("data", (chunk: Chunk) => this.#deliver(this.#split(chunk)));
    input.on("error", (error: unknown) => this.emit("error", error));
    input.on("end", () => {
      const last = this.#partial + this.#joiner.next(new Uint8Array(), true).toString();
      this.#deliver(last === "" ? [] : [last]);
      this.close();
    });
  }

  pause(): this {
    this.#input.pause();
    return this;
  }

  resume(): this {
    this.#input.resume();
    return this;
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#input.pause();
    this.emit("close");
  }

  /** A generator would cost several promises for each line, and this costs one. */
  [Symbol.asyncIterator](): AsyncIterableIterator<string> {
    let lines: string[] = [];
    let at = 0;
    let failure: { error: unknown } | undefined;
    let wake = (): void => {};
    this.#onLines = (more) => {
      lines = at < lines.length ? lines.slice(at).concat(more) : more;
      at = 0;
      this.pause();
      wake();
    };
    this.on("close", () => wake());
    this.on("error", (error: unknown) => {
      failure = { error };
      wake();
    });
    const refill = async (): Promise<IteratorResult<string>> => {
      while (at === lines.length) {
        if (failure) throw failure.error;
        if (this.#isClosed) return DONE;
        await new Promise<void>((resolve) => {
          wake = resolve;
          this.resume();
        });
      }
      return { done: false, value: lines[at++] as string };
    };
    return {
      next: () =>
        at < lines.length
          ? Promise.resolve({ done: false, value: lines[at++] as string })
          : refill(),
      return: async () => {
        this.close();
        this.#input.destroy();
        return DONE;
      },
      [Symbol.asyncIterator]() {
        return this;
      },
    };
  }

  #split(chunk: Chunk): string[] {
    let text = typeof chunk === "string" ? chunk : this.#joiner.next(chunk, false).toString();
    if (text === "") return [];
    // A CRLF may be split between two chunks.
    if (this.#endedWithReturn && text.startsWith("\n")) text = text.slice(1);
    this.#endedWithReturn = text.endsWith("\r");
    if (text.includes("\r")) text = text.replaceAll("\r\n", "\n").replaceAll("\r", "\n");
    const lines = text.split("\n");
    lines[0] = this.#partial + lines[0];
    this.#partial = lines.pop() as string;
    return lines;
  }

  #deliver(lines: string[]): void {
    if (this.listenerCount("line") > 0) for (const line of lines) this.emit("line", line);
    this.#onLines?.(lines);
  }
}

export function createInterface(options: Readable | { input: Readable }): Interface {
  return new Interface("input" in options ? options.input : options);
}
