import * as fs from "node:fs";
import { promisify } from "node:util";
import { defineMethods, missing } from "../errors.ts";
import { nextTurn } from "../event-loop.ts";
import { closeSync, openSync, type PathLike } from "../fs-sync.ts";

/** Each method, and the function of `fs` that does the same with a descriptor. */
const METHODS = {
  read: fs.read,
  write: fs.write,
  stat: fs.fstat,
  truncate: fs.ftruncate,
  sync: fs.fsync,
  datasync: fs.fdatasync,
};

class FileHandle {
  fd: number;

  constructor(fd: number) {
    this.fd = fd;
  }

  /** The stream closes the file when it ends. */
  createReadStream(options?: object): fs.ReadStream {
    return fs.createReadStream("", { ...options, fd: this as never });
  }

  createWriteStream(options?: object): fs.WriteStream {
    return fs.createWriteStream("", { ...options, fd: this as never });
  }

  readLines(options?: object): unknown {
    return require("node:readline").createInterface({ input: this.createReadStream(options) });
  }

  async close(): Promise<void> {
    closeSync(this.fd);
    this.fd = -1;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

const { readFile, writeFile, appendFile } = fs.promises;
const promised = Object.entries(METHODS).map(([name, call]) => [name, promisify(call)] as const);
for (const [name, call] of [...promised, ...Object.entries({ readFile, writeFile, appendFile })])
  defineMethods(FileHandle.prototype, {
    [name](this: FileHandle, ...args: unknown[]): unknown {
      return Reflect.apply(call, undefined, [this.fd, ...args]);
    },
  });
defineMethods(
  FileHandle.prototype,
  missing("FileHandle", "chmod chown readableWebStream readv utimes writev"),
);

export async function open(path: PathLike, flags?: string, mode?: number): Promise<FileHandle> {
  await nextTurn();
  return new FileHandle(openSync(path, flags, mode));
}
