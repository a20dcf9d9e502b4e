import { EventEmitter } from "node:events";
import type { Readable, Writable } from "node:stream";
import { codedError, defineMethods, missing, refuseOptions } from "../errors.ts";
import { nextTick } from "../event-loop.ts";
import { StringDecoder } from "../text.ts";

type Chunk = string | Uint8Array;

interface Options {
  input: Readable;
  output?: Writable;
  prompt?: string;
  signal?: AbortSignal;
}

const DONE: IteratorReturnResult<undefined> = { done: true, value: undefined };

/** Splits a stream into lines, for `line` events or for `for await`. */
class Interface extends EventEmitter {
  closed = false;
  readonly #input: Readable;
  readonly #output: Writable | undefined;
  readonly #decoder = new StringDecoder();
  #prompt: string;
  /** The start of a line whose end has not been read. */
  #partial = "";
  #endedWithReturn = false;
  #onLines: ((lines: string[]) => void) | undefined;
  #onAnswer: ((line: string) => void) | undefined;

  constructor(given: Options | Readable, outputArgument?: Writable) {
    super();
    const options: Options = "input" in given ? given : { input: given, output: outputArgument };
    refuseOptions("readline.createInterface", options, "terminal");
    const { input, output, prompt = "> ", signal } = options;
    this.#input = input;
    this.#output = output;
    this.#prompt = prompt;
    const listeners = Object.entries({
      data: (chunk: Chunk) => this.#deliver(this.#split(chunk)),
      error: (error: unknown) => this.emit("error", error),
      end: () => {
        this.#deliver(this.#partial === "" ? [] : [this.#partial]);
        this.close();
      },
    });
    for (const [name, listener] of listeners) {
      input.on(name, listener);
      this.once("close", () => input.off(name, listener));
    }
    if (signal?.aborted) nextTick(() => this.close());
    else signal?.addEventListener("abort", () => this.close());
    input.resume();
  }

  setPrompt(prompt: string): void {
    this.#prompt = prompt;
  }

  prompt(): void {
    this.resume();
    this.#output?.write(this.#prompt);
  }

  question(query: string, ...rest: unknown[]): unknown {
    if (this.closed) throw codedError(Error, "ERR_USE_AFTER_CLOSE", "readline was closed");
    refuseOptions("readline's question", rest[0], "signal");
    this.#onAnswer = rest.at(-1) as (line: string) => void;
    this.resume();
    this.#output?.write(query);
    return undefined;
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
    if (this.closed) return;
    this.closed = true;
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
        if (this.closed) return DONE;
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
        // A task may have few files open, so a loop over the first lines of many must not keep them.
        if ("path" in this.#input && this.#input.path !== undefined) this.#input.destroy();
        return DONE;
      },
      [Symbol.asyncIterator]() {
        return this;
      },
    };
  }

  #split(chunk: Chunk): string[] {
    let text = this.#decoder.write(chunk);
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
    let answers = 0;
    if (this.#onAnswer || this.listenerCount("line") > 0)
      for (const line of lines) {
        const answer = this.#onAnswer;
        this.#onAnswer = undefined;
        if (answer) answers++;
        if (answer) answer(line);
        else this.emit("line", line);
      }
    this.#onLines?.(answers > 0 ? lines.slice(answers) : lines);
  }
}

defineMethods(Interface.prototype, missing("readline.Interface", "getCursorPos getPrompt write"));

class PromiseInterface extends Interface {
  override question(query: string, options?: unknown): Promise<string> {
    return new Promise((resolve) => super.question(query, options, resolve));
  }
}

export const promises = {
  Interface: PromiseInterface,
  createInterface: (options: Options, output?: Writable) => new PromiseInterface(options, output),
};

export const readline = {
  ...missing("readline", "clearLine clearScreenDown cursorTo emitKeypressEvents moveCursor"),
  Interface,
  createInterface: (options: Options, output?: Writable) => new Interface(options, output),
  promises,
};
