import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { causeOf } from "../../../../core/base/errors.ts";
import { RunError } from "../../../../core/base/failure.ts";
import { KiB } from "../../../../core/base/units.ts";
import { lookUp, OPEN_SAFELY } from "../../../../core/platform/host-files.ts";
import type { Staged } from "../../../sources/source.ts";
import { FileSystem } from "./file-system.ts";

const CHUNK_BYTES = 64 * KiB;

/** A guest's standard input. All of it is there from the start, so a read never waits. */
export class Stdin {
  readonly #fd: number | undefined;
  /** The input, unless it is a file. */
  readonly #bytes: Uint8Array = new Uint8Array();
  readonly #size: number;
  #chunk: Uint8Array;
  /** The bytes of the file that follow the chunk. What is appended during the run is left out. */
  #fileBytesLeft = 0;
  #buffer: Uint8Array | undefined;

  /** A file is read a chunk at a time, so its size does not affect the memory in use. */
  constructor(input: Uint8Array | Staged = new Uint8Array()) {
    if (input instanceof Uint8Array) this.#bytes = input;
    else {
      this.#fd = openStdinFile(input);
      this.#fileBytesLeft = fstatSync(this.#fd).size;
    }
    this.#chunk = this.#bytes;
    this.#size = this.bytesLeft;
  }

  get bytesLeft(): number {
    return this.#chunk.length + this.#fileBytesLeft;
  }

  /** The bytes are valid until the next call, which may reuse their buffer. */
  take(lengthMax: number): Uint8Array {
    if (this.#chunk.length === 0) this.#readChunk();
    const bytes = this.#chunk.subarray(0, lengthMax);
    this.#chunk = this.#chunk.subarray(bytes.length);
    return bytes;
  }

  read(buffers: Uint8Array[]): number {
    let total = 0;
    for (const buffer of buffers) {
      for (let at = 0; at < buffer.length && this.bytesLeft > 0; ) {
        const bytes = this.take(buffer.length - at);
        buffer.set(bytes, at);
        at += bytes.length;
        total += bytes.length;
      }
    }
    return total;
  }

  /** Reads from an offset into the first buffer with space. The position of `read` stays. */
  readAt(buffers: Uint8Array[], offset: number): number {
    const buffer = buffers.find(({ length }) => length > 0);
    if (!buffer || offset >= this.#size) return 0;
    const length = Math.min(buffer.length, this.#size - offset);
    if (this.#fd !== undefined) return readSync(this.#fd, buffer, 0, length, offset);
    buffer.set(this.#bytes.subarray(offset, offset + length));
    return length;
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
  }

  #readChunk(): void {
    if (this.#fd === undefined || this.#fileBytesLeft === 0) return;
    this.#buffer ??= new Uint8Array(CHUNK_BYTES);
    const length = readSync(
      this.#fd,
      this.#buffer,
      0,
      Math.min(CHUNK_BYTES, this.#fileBytesLeft),
      null,
    );
    this.#chunk = this.#buffer.subarray(0, length);
    // A file on the node may have been truncated since it was opened.
    this.#fileBytesLeft = length === 0 ? 0 : this.#fileBytesLeft - length;
  }
}

/**
 * Opens a task's `Stdin` the way a guest would, so a link can't lead out of what the node allowed.
 * A download is staged as a directory that holds one file.
 */
export function openStdinFile(staged: Staged): number {
  let files: FileSystem | undefined;
  try {
    files = new FileSystem([{ ...staged, guestPath: "/stdin" }]);
    const fd = openOnlyFile(files);
    if (fstatSync(fd).isFile()) return fd;
    closeSync(fd);
    throw notOneFile();
  } catch (error) {
    if (error instanceof RunError) throw error;
    const message = `The task's Stdin can't be read: ${causeOf(error)}`;
    throw new RunError("InputMissing", message, "Check that the agent's user may read it.");
  } finally {
    files?.close();
  }
}

function openOnlyFile(files: FileSystem): number {
  const path = files.at(files.root, "stdin", true, (place) => {
    if (!lookUp(place.hostPath)?.isDirectory()) return "stdin";
    const names = files.list(place);
    if (names.length !== 1) throw notOneFile();
    return `stdin/${names[0]}`;
  });
  return files.at(files.root, path, true, ({ hostPath = "" }) => {
    // Opening a device can have effects of its own.
    if (!lookUp(hostPath)?.isFile()) throw notOneFile();
    return openSync(hostPath, constants.O_RDONLY | OPEN_SAFELY);
  });
}

function notOneFile(): RunError {
  return new RunError(
    "InvalidInput",
    "The task's Stdin is not one regular file",
    "Name a file, or mount the directory with InputSources.",
  );
}
