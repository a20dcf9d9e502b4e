import { EventEmitter } from "events";
import { Buffer, toBuffer, viewOf, wellFormed } from "./buffer.ts";
import { nextTick, nextTurn, setImmediate } from "./event-loop.ts";
import { ChunkJoiner } from "./text.ts";

export type Chunk = string | Uint8Array;
type Done = (error?: unknown) => void;

/** What a stream reads from. `read` returns nothing at the end. */
export interface ByteSource {
  read(): Uint8Array | undefined;
  close(): void;
}

/** The usual part of Node's readable stream. It reads one chunk at a time, so memory stays flat. */
export class Readable extends EventEmitter {
  readonly #source: ByteSource;
  #text: { encoding: string; joiner: ChunkJoiner } | undefined;
  #isPaused = false;
  #isFlowing = false;
  #hasEnded = false;
  destroyed = false;

  constructor(source: ByteSource, encoding?: string | null) {
    super();
    this.#source = source;
    if (encoding) this.setEncoding(encoding);
    this.on("newListener", (event) => event === "data" && !this.#isPaused && this.resume());
  }

  setEncoding(encoding: string): this {
    this.#text = { encoding, joiner: new ChunkJoiner(encoding) };
    return this;
  }

  pause(): this {
    this.#isPaused = true;
    return this;
  }

  resume(): this {
    this.#isPaused = false;
    if (!this.#isFlowing) setImmediate(() => this.#flow());
    this.#isFlowing = true;
    return this;
  }

  pipe(target: Writable, { end = true } = {}): Writable {
    this.on("data", (chunk: Chunk) => target.write(chunk));
    if (end && !target.isStandard) this.once("end", () => target.end());
    return target;
  }

  destroy(error?: unknown): this {
    if (this.destroyed) return this;
    this.destroyed = true;
    this.#source.close();
    nextTick(() => {
      if (error) this.emit("error", error);
      this.emit("close");
    });
    return this;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Chunk> {
    try {
      while (!this.destroyed) {
        await nextTurn();
        const chunk = this.#next();
        if (chunk === undefined) return void this.emit("end");
        if (chunk.length > 0) yield chunk;
      }
    } finally {
      this.destroy();
    }
  }

  #next(): Chunk | undefined {
    if (this.#hasEnded) return undefined;
    const bytes = this.#source.read();
    this.#hasEnded = bytes === undefined;
    if (!this.#text) return bytes && viewOf(bytes);
    return this.#text.joiner.next(bytes ?? new Buffer(0), !bytes).toString(this.#text.encoding);
  }

  #flow(): void {
    this.#isFlowing = false;
    if (this.#isPaused || this.destroyed) return;
    let chunk: Chunk | undefined;
    try {
      chunk = this.#next();
    } catch (error) {
      this.destroy(error);
      return;
    }
    if (chunk === undefined) {
      this.emit("end");
      this.destroy();
      return;
    }
    this.resume();
    if (chunk.length > 0) this.emit("data", chunk);
  }
}

export interface ByteSink {
  write(chunk: Chunk): void;
  /** The standard streams have none, and stay open. */
  close?(): void;
}

/** The usual part of Node's writable stream. Each write is finished when it returns. */
export class Writable extends EventEmitter {
  readonly #sink: ByteSink;
  destroyed = false;

  constructor(sink: ByteSink) {
    super();
    this.#sink = sink;
  }

  get isStandard(): boolean {
    return this.#sink.close === undefined;
  }

  write(chunk: Chunk, encoding?: string | Done, done?: Done): boolean {
    const callback = typeof encoding === "function" ? encoding : done;
    const data = dataOf(chunk, typeof encoding === "string" ? encoding : undefined);
    let failure: unknown;
    try {
      if (this.destroyed) throw new Error("write after end");
      this.#sink.write(data);
    } catch (error) {
      failure = error;
      nextTick(() => this.emit("error", error));
    }
    if (callback) nextTick(() => callback(failure ?? null));
    return true;
  }

  end(...args: (Chunk | Done | undefined)[]): this {
    const [chunk, encoding] = args.filter((each) => typeof each !== "function");
    const done = args.find((each) => typeof each === "function");
    if (chunk !== undefined) this.write(chunk, encoding as string | undefined);
    if (this.destroyed) return this;
    this.destroyed = !this.isStandard;
    this.#sink.close?.();
    setImmediate(() => {
      done?.();
      this.emit("finish");
      this.emit("close");
    });
    return this;
  }
}

/** What the host can write: text that is to be UTF-8, or bytes. */
export function dataOf(chunk: unknown, encoding?: string | null): Chunk {
  if (typeof chunk === "string")
    return !encoding || encoding === "utf8" ? wellFormed(chunk) : toBuffer(chunk, encoding);
  if (ArrayBuffer.isView(chunk)) return viewOf(chunk);
  const message = `The data must be a string, a Buffer or a typed array, not ${typeof chunk}`;
  throw Object.assign(new TypeError(message), { code: "ERR_INVALID_ARG_TYPE" });
}
