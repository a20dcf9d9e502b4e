// The callback, promise and stream forms of the calls in fs-sync.ts.

import { Buffer } from "./buffer.ts";
import { nextTurn, setImmediate } from "./event-loop.ts";
import * as sync from "./fs-sync.ts";
import { checkFunction } from "./host.ts";
import { Interface } from "./readline.ts";
import { Readable, Writable } from "./streams.ts";

type Call = (...args: unknown[]) => unknown;

interface StreamOptions {
  encoding?: string | null;
  flags?: string;
  fd?: number;
  start?: number;
  /** The last byte to read. */
  end?: number;
  highWaterMark?: number;
}

const SYNC_CALLS = Object.entries(sync).filter(([name]) => name.endsWith("Sync")) as [
  string,
  Call,
][];

export function createReadStream(path: sync.PathLike, given?: string | StreamOptions): Readable {
  const options = sync.optionsOf(given);
  const { start, end = Infinity, highWaterMark = sync.CHUNK_BYTES } = options;
  let { fd } = options;
  let offset = start ?? 0;
  const read = (): Uint8Array | undefined => {
    fd ??= sync.openSync(path, options.flags);
    const chunk = new Buffer(Math.max(0, Math.min(highWaterMark, end + 1 - offset)));
    const count = sync.readSync(fd, chunk, 0, chunk.length, start === undefined ? null : offset);
    offset += count;
    return count > 0 ? chunk.subarray(0, count) : undefined;
  };
  const close = (): void => void (fd !== undefined && sync.closeSync(fd));
  return new Readable({ read, close }, options.encoding);
}

function createWriteStream(path: sync.PathLike, given?: string | StreamOptions): Writable {
  const { flags = "w", fd: givenFd } = sync.optionsOf(given);
  try {
    const fd = givenFd ?? sync.openSync(path, flags);
    return new Writable({
      write: (data) => sync.writeSync(fd, data),
      close: () => sync.closeSync(fd),
    });
  } catch (error) {
    // Node reports this failure as an event.
    const failed = new Writable({ write() {} });
    setImmediate(() => failed.emit("error", error));
    return failed;
  }
}

/** Waits for a turn of the event loop, so that a loop of file calls does not starve the timers. */
async function later<T>(call: () => T): Promise<T> {
  await nextTurn();
  return call();
}

class FileHandle {
  fd: number;

  constructor(fd: number) {
    this.fd = fd;
  }

  read(buffer: Uint8Array, ...range: unknown[]): Promise<object> {
    return later(() => ({ bytesRead: sync.readSync(this.fd, buffer, ...range), buffer }));
  }

  write(buffer: string | Uint8Array, ...rest: unknown[]): Promise<object> {
    return later(() => ({ bytesWritten: sync.writeSync(this.fd, buffer, ...rest), buffer }));
  }

  readFile(options?: sync.FileOptions): Promise<string | Buffer> {
    return later(() => sync.readFileSync(this.fd, options));
  }

  writeFile(data: unknown, options?: sync.FileOptions): Promise<void> {
    return later(() => sync.writeFileSync(this.fd, data, options));
  }

  appendFile(data: unknown, options?: sync.FileOptions): Promise<void> {
    return this.writeFile(data, options);
  }

  stat(): Promise<sync.Stats> {
    return later(() => sync.fstatSync(this.fd));
  }

  truncate(size?: number): Promise<void> {
    return later(() => sync.ftruncateSync(this.fd, size));
  }

  sync(): Promise<void> {
    return later(() => sync.fsyncSync(this.fd));
  }

  /** The stream closes the file when it ends. */
  createReadStream(options?: StreamOptions): Readable {
    return createReadStream("", { ...options, fd: this.fd }).prependOnceListener("close", () => {
      this.fd = -1;
    });
  }

  readLines(options?: StreamOptions): Interface {
    return new Interface(this.createReadStream(options));
  }

  close(): Promise<void> {
    return later(() => {
      sync.closeSync(this.fd);
      this.fd = -1;
    });
  }
}

function withCallback(call: Call): Call {
  return (...args) => {
    const callback = args.pop() as Call;
    checkFunction(callback);
    setImmediate(() => {
      let result: unknown;
      try {
        result = call(...args);
      } catch (error) {
        callback(error);
        return;
      }
      callback(null, ...(result === undefined ? [] : [result]));
    });
  };
}

function withPromise(call: Call): Call {
  return (...args) => later(() => call(...args));
}

/** The calls under their names without `Sync`, less those that have no such form in Node. */
function asyncForms(wrap: (call: Call) => Call, missing: RegExp): Record<string, Call> {
  const calls = SYNC_CALLS.map(([name, call]) => [name.replace(/Sync$/, ""), wrap(call)] as const);
  return Object.fromEntries(calls.filter(([name]) => !missing.test(name)));
}

export const promises = {
  ...asyncForms(withPromise, /^(exists|close|read|write|f.*)$/),
  open: (path: sync.PathLike, flags?: string) =>
    later(() => new FileHandle(sync.openSync(path, flags))),
  constants: sync.constants,
};

export const fs = {
  ...Object.fromEntries(SYNC_CALLS),
  ...asyncForms(withCallback, /^exists$/),
  createReadStream,
  createWriteStream,
  promises,
  constants: sync.constants,
  Stats: sync.Stats,
  Dirent: sync.Dirent,
};
