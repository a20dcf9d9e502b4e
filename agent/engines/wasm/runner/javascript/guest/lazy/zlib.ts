import { Transform, type TransformCallback } from "node:stream";
import { ZLIB_MODES } from "../../host-interface.ts";
import { Buffer, dataOf, toBuffer } from "../buffer.ts";
import { codedError, defineMethods, missing, refuseOptions } from "../errors.ts";
import { setImmediate } from "../event-loop.ts";
import { CHUNK_BYTES } from "../fs-sync.ts";
import { checkFunction, host } from "../host.ts";
import { HostObjects } from "./host-objects.ts";

interface Options {
  level?: number;
  chunkSize?: number;
  flush?: number;
  finishFlush?: number;
  maxOutputLength?: number;
}

const constants = {
  ...{ Z_NO_FLUSH: 0, Z_PARTIAL_FLUSH: 1, Z_SYNC_FLUSH: 2, Z_FULL_FLUSH: 3, Z_FINISH: 4 },
  ...{ Z_NO_COMPRESSION: 0, Z_BEST_SPEED: 1, Z_BEST_COMPRESSION: 9, Z_DEFAULT_COMPRESSION: -1 },
};

const NO_BYTES = new Uint8Array();

const streams = new HostObjects(host.closeZlib);

function open(owner: object, mode: string, options: Options): number {
  refuseOptions("zlib", options, "dictionary", "info", "memLevel", "strategy", "windowBits");
  return streams.open(owner, () => host.openZlib(mode, options.level));
}

/** A small input can expand a thousandfold, so its output comes one chunk at a time. */
function* outputOf(handle: number, input: Uint8Array, flush: number, options: Options) {
  for (let rest = input, isFull = true; isFull; ) {
    const output = new Buffer(Math.max(64, options.chunkSize ?? CHUNK_BYTES));
    const [read, written] = host.stepZlib(handle, flush, rest, output);
    rest = rest.subarray(read);
    isFull = written === output.length;
    if (written > 0) yield isFull ? output : toBuffer(output.subarray(0, written));
  }
}

class ZlibStream extends Transform {
  bytesWritten = 0;
  readonly #handle: number;
  readonly #options: Options;
  /** Goes on with an input whose output filled the stream's buffer. */
  #resume: (() => void) | undefined;

  constructor(mode: string, options: Options = {}) {
    super({ ...options, flush: undefined });
    this.#handle = open(this, mode, options);
    this.#options = options;
  }

  override _transform(chunk: Uint8Array, _encoding: string, done: TransformCallback): void {
    this.bytesWritten += chunk.length;
    this.#start(chunk, this.#options.flush ?? constants.Z_NO_FLUSH, done);
  }

  override _flush(done: TransformCallback): void {
    this.#start(NO_BYTES, this.#options.finishFlush ?? constants.Z_FINISH, (error) => {
      streams.close(this.#handle);
      done(error);
    });
  }

  override _read(size: number): void {
    const resume = this.#resume;
    this.#resume = undefined;
    if (resume) setImmediate(resume);
    else super._read(size);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    streams.close(this.#handle);
    done(error);
  }

  close(done?: () => void): void {
    if (done) this.once("close", done);
    this.destroy();
  }

  #start(input: Uint8Array, flush: number, done: TransformCallback): void {
    const chunks = outputOf(this.#handle, input, flush, this.#options);
    const pushNext = (): void => {
      if (this.destroyed) return;
      let next: IteratorResult<Buffer>;
      try {
        next = chunks.next();
      } catch (error) {
        done(error as Error);
        return;
      }
      if (next.done) {
        done();
        // The reader may be waiting, with nothing pushed since it asked.
        super._read(0);
      } else if (this.push(next.value)) setImmediate(pushNext);
      else this.#resume = pushNext;
    };
    pushNext();
  }
}
defineMethods(ZlibStream.prototype, missing("zlib.Zlib", "flush params reset"));

function convert(mode: string, data: unknown, options: Options = {}): Buffer {
  const { finishFlush = constants.Z_FINISH, maxOutputLength = Infinity } = options;
  const input = data instanceof ArrayBuffer ? new Buffer(data) : dataOf(data);
  const handle = open(options, mode, options);
  try {
    const bytes = typeof input === "string" ? toBuffer(input) : input;
    const chunks: Buffer[] = [];
    let length = 0;
    for (const chunk of outputOf(handle, bytes, finishFlush, options)) {
      length += chunk.length;
      const message = `Cannot create a Buffer larger than ${maxOutputLength} bytes`;
      if (length > maxOutputLength) throw codedError(RangeError, "ERR_BUFFER_TOO_LARGE", message);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  } finally {
    streams.close(handle);
  }
}

export const zlib: Record<string, unknown> = {
  ...missing(
    "zlib",
    `brotliCompress brotliCompressSync brotliDecompress brotliDecompressSync crc32
    createBrotliCompress createBrotliDecompress`,
  ),
  constants,
};

for (const mode of ZLIB_MODES) {
  const name = mode.replace(/^./, (first) => first.toLowerCase());
  zlib[`create${mode}`] = (options?: Options) => new ZlibStream(mode, options);
  zlib[`${name}Sync`] = (data: unknown, options?: Options) => convert(mode, data, options);
  zlib[name] = (data: unknown, ...rest: unknown[]): void => {
    const callback = rest.pop() as (error: unknown, result?: Buffer) => void;
    checkFunction(callback);
    const outcome = new Promise<Buffer>((resolve) =>
      resolve(convert(mode, data, rest[0] as Options)),
    );
    void outcome.then(
      (result) => setImmediate(() => callback(null, result)),
      (error) => setImmediate(() => callback(error)),
    );
  };
}
