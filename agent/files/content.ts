import { constants, type FileHandle, open, readlink, realpath, stat } from "node:fs/promises";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { codeOf } from "../../core/base/errors.ts";
import { KiB } from "../../core/base/units.ts";
import type { PathPolicy } from "../sources/path-policy.ts";
import { type FileStats, statsFrom } from "./file-stats.ts";
import { isGzip } from "./rotated-names.ts";

const CHUNK_BYTES = 64 * KiB;

export class NotAllowed extends Error {
  constructor() {
    super("it leads outside the agent's --allow-path");
  }
}

/** An open log, which is read as plain bytes even if it is compressed with gzip. */
export class Content {
  readonly isGzip: boolean;
  /** The compressed data ended early, so more may follow. */
  isCut = false;
  readonly #handle: FileHandle;
  /** The decompressor, with what it has produced from `position` on. */
  #inflated: { chunks: AsyncIterator<Buffer>; position: number; bytes: Buffer } | undefined;

  private constructor(handle: FileHandle, isGzip: boolean) {
    this.#handle = handle;
    this.isGzip = isGzip;
  }

  /** @throws `NotAllowed` if the path, or a link on the way, leads to a file that jobs may not read. */
  static async open(path: string, policy: PathPolicy): Promise<Content> {
    const checked = await policy.check(path, false);
    if ("refusal" in checked) throw new NotAllowed();
    const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK } = constants;
    const handle = await open(checked.path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    try {
      // A directory may have been swapped for a link since the check.
      const opened = await pathOf(handle, checked.path);
      if (opened !== checked.path && "refusal" in (await policy.check(opened, false)))
        throw new NotAllowed();
      return new Content(handle, isGzip(path));
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  async stats(): Promise<FileStats & { isDeleted: boolean }> {
    const stats = await this.#handle.stat({ bigint: true });
    return { ...statsFrom(stats), isDeleted: Number(stats.nlink) === 0 };
  }

  /** Returns fewer bytes only at the end. Compressed content is quick to read only in order. */
  read(position: number, length: number): Promise<Buffer> {
    return this.isGzip ? this.#readInflated(position, length) : this.#readStored(position, length);
  }

  /** The content's length, and its last bytes. */
  async end(bytesMax: number): Promise<{ length: number; last: Buffer }> {
    let position = this.isGzip ? 0 : Math.max((await this.stats()).size - bytesMax, 0);
    for (; ; position += CHUNK_BYTES) {
      const bytes = await this.read(position, bytesMax + CHUNK_BYTES);
      if (bytes.length < bytesMax + CHUNK_BYTES)
        return { length: position + bytes.length, last: bytes.subarray(-bytesMax) };
    }
  }

  async close(): Promise<void> {
    await this.#inflated?.chunks.return?.();
    await this.#handle.close().catch(() => {});
  }

  async #readStored(position: number, length: number): Promise<Buffer> {
    const buffer = Buffer.allocUnsafe(length);
    const { bytesRead } = await this.#handle.read(buffer, 0, length, position);
    return buffer.subarray(0, bytesRead);
  }

  async #readInflated(position: number, length: number): Promise<Buffer> {
    if (!this.#inflated || position < this.#inflated.position || this.isCut) {
      await this.#inflated?.chunks.return?.();
      const gunzip = createGunzip({ chunkSize: CHUNK_BYTES });
      pipeline(Readable.from(this.#storedChunks(), { objectMode: false }), gunzip, () => {});
      this.#inflated = {
        chunks: gunzip[Symbol.asyncIterator](),
        position: 0,
        bytes: Buffer.alloc(0),
      };
      this.isCut = false;
    }
    const inflated = this.#inflated;
    for (;;) {
      const passed = Math.min(position - inflated.position, inflated.bytes.length);
      inflated.position += passed;
      inflated.bytes = inflated.bytes.subarray(passed);
      if (inflated.bytes.length >= length) break;
      const next = await inflated.chunks.next().catch((error: unknown) => {
        this.isCut = true;
        if (codeOf(error) !== "Z_BUF_ERROR") throw error;
      });
      if (!next || next.done) break;
      inflated.bytes = Buffer.concat([inflated.bytes, next.value]);
    }
    return inflated.bytes.subarray(0, length);
  }

  async *#storedChunks(): AsyncGenerator<Buffer> {
    for (let position = 0; ; ) {
      const bytes = await this.#readStored(position, CHUNK_BYTES);
      if (bytes.length === 0) return;
      position += bytes.length;
      yield bytes;
    }
  }
}

/** Where an open file is. Linux knows that for certain, and elsewhere the path is resolved again. */
async function pathOf(handle: FileHandle, path: string): Promise<string> {
  const link = `/proc/self/fd/${handle.fd}`;
  const [own, linked] = await Promise.all([handle.stat(), stat(link).catch(() => undefined)]);
  return linked?.ino === own.ino && linked.dev === own.dev ? readlink(link) : realpath(path);
}
