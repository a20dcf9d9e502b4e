import { Readable, Writable } from "node:stream";
import { Buffer } from "../buffer.ts";
import { outOfRange, refuseOptions } from "../errors.ts";
import { setImmediate } from "../event-loop.ts";
import * as sync from "../fs-sync.ts";

type Done = (error?: Error | null) => void;

export interface StreamOptions {
  encoding?: BufferEncoding;
  flags?: string | number;
  mode?: unknown;
  /** A descriptor, or a `FileHandle`. */
  fd?: number | { fd: number; close(): Promise<void> } | null;
  autoClose?: boolean;
  emitClose?: boolean;
  start?: number;
  /** The last byte to read. */
  end?: number;
  highWaterMark?: number;
  flush?: boolean;
  signal?: AbortSignal;
}

/** A script may drop a stream halfway, and a task may have few files open. */
const dropped = new FinalizationRegistry<number>(sync.closeSync);

/** Does the work in a later turn, as Node's threads would. */
function later(work: () => void, done: Done): void {
  setImmediate(() => {
    try {
      work();
    } catch (error) {
      done(error as Error);
      return;
    }
    done();
  });
}

/** The options of a stream that open and close its file. */
function lifecycle(path: sync.PathLike, options: StreamOptions, usualFlags: string) {
  const { fd = null, flags = usualFlags, mode, autoClose = true, start = 0 } = options;
  refuseOptions("a file stream", options, "fs");
  sync.checkMode("a file stream", mode);
  if (!(start >= 0 && start <= (options.end ?? start)))
    throw outOfRange(`The start ${start} must be from 0 to the end`);
  const file = {
    fd: typeof fd === "object" ? (fd?.fd ?? null) : fd,
    path: fd === null ? sync.pathOf(path) : undefined,
  };
  const settings = {
    autoDestroy: autoClose,
    emitClose: options.emitClose,
    signal: options.signal,
    construct(this: (Readable | Writable) & typeof file, done: Done): void {
      if (this.fd !== null) return void done();
      const open = (): void => {
        this.fd = sync.openSync(path, flags);
        if (autoClose) dropped.register(this, this.fd, file);
      };
      later(open, (error) => {
        done(error);
        if (error) return;
        this.emit("open", this.fd);
        this.emit("ready");
      });
    },
    destroy(this: (Readable | Writable) & typeof file, error: Error | null, done: Done): void {
      const open = this.fd;
      this.fd = null;
      dropped.unregister(file);
      if (open === null) return void done(error);
      const close = (): void => {
        if (options.flush) sync.fsyncSync(open);
        if (typeof fd === "object" && fd) void fd.close();
        else sync.closeSync(open);
      };
      later(close, (failure) => done(error ?? failure));
    },
  };
  return { file, settings };
}

class ReadStream extends Readable {
  declare fd: number | null;
  bytesRead = 0;
  readonly #start: number | undefined;
  readonly #lengthMax: number;

  constructor(path: sync.PathLike, options: StreamOptions) {
    const { encoding, start, end = Infinity, highWaterMark = sync.CHUNK_BYTES } = options;
    const { file, settings } = lifecycle(path, options, "r");
    super({ ...(settings as object), encoding, highWaterMark });
    Object.assign(this, file);
    this.#start = start;
    this.#lengthMax = end + 1 - (start ?? 0);
  }

  get pending(): boolean {
    return this.fd === null;
  }

  override _read(size: number): void {
    const chunk = new Buffer(Math.min(size, this.#lengthMax - this.bytesRead));
    const position = this.#start === undefined ? null : this.#start + this.bytesRead;
    let count = 0;
    const read = (): void => {
      if (this.fd !== null) count = sync.readSync(this.fd, chunk, 0, chunk.length, position);
    };
    later(read, (error) => {
      this.bytesRead += count;
      if (error) this.destroy(error);
      else if (!this.destroyed) this.push(count > 0 ? chunk.subarray(0, count) : null);
    });
  }

  close(done?: () => void): void {
    if (done) this.once("close", done);
    this.destroy();
  }
}

class WriteStream extends Writable {
  declare fd: number | null;
  bytesWritten = 0;
  readonly #start: number | undefined;

  constructor(path: sync.PathLike, options: StreamOptions) {
    const { file, settings } = lifecycle(path, options, "w");
    super({ ...(settings as object), highWaterMark: options.highWaterMark });
    Object.assign(this, file);
    if (options.encoding) this.setDefaultEncoding(options.encoding);
    this.#start = options.start;
  }

  get pending(): boolean {
    return this.fd === null;
  }

  override _writev(chunks: { chunk: Uint8Array }[], done: Done): void {
    const bytes = Buffer.concat(chunks.map(({ chunk }) => chunk));
    const position = this.#start === undefined ? null : this.#start + this.bytesWritten;
    later(() => {
      this.bytesWritten += sync.writeSync(this.fd ?? -1, bytes, 0, bytes.length, position);
    }, done);
  }

  close(done?: () => void): void {
    if (done) this.once("close", done);
    this.once("finish", () => this.destroy()).end();
  }
}

export function createReadStream(path: sync.PathLike, given?: string | StreamOptions): Readable {
  return new ReadStream(path, sync.optionsOf(given) as StreamOptions);
}

export function createWriteStream(path: sync.PathLike, given?: string | StreamOptions): Writable {
  return new WriteStream(path, sync.optionsOf(given) as StreamOptions);
}
