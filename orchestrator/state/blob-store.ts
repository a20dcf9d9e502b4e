import { createReadStream } from "node:fs";
import { mkdir, open, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { codeOf, DunlinError } from "../../core/model/errors.ts";
import type { Chunks } from "../../core/model/frames.ts";
import { formatBytes } from "../../core/model/resources.ts";
import { sha256OfFile, sizeOf, syncPath, writeFileDurably } from "../../core/platform/files.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { Turns } from "../../core/platform/turns.ts";
import type { UploadRef, UploadState } from "../../core/protocol/transfers.ts";

/** Bulk data by its SHA-256. A blob is on disk before its digest is handed out. */
export interface BlobStore {
  size(digest: string): Promise<number | undefined>;
  read(digest: string, offset?: number): AsyncIterable<Uint8Array>;
  put(bytes: Uint8Array): Promise<string>;

  /** Adds to an upload if `offset` is its end. Either way, says where its end now is. */
  append(upload: UploadRef, offset: number, chunks: Chunks, bytesMax: number): Promise<number>;
  /** What has arrived so far; nothing once it is committed. */
  readUpload(upload: UploadRef, offset: number): AsyncIterable<Uint8Array>;
  /** Makes a complete upload a blob, or drops it if its digest is another. Safe to repeat. */
  commit(upload: UploadRef, digest: string, size: number): Promise<UploadState>;
  discard(upload: UploadRef): Promise<void>;
}

export class DiskBlobStore implements BlobStore {
  readonly #blobs: string;
  readonly #uploads: string;
  /** A sender that gave up on a stalled request may be back while that request still lingers. */
  readonly #turns = new Turns();

  private constructor(directory: string) {
    this.#blobs = join(directory, "blobs");
    this.#uploads = join(directory, "uploads");
  }

  static async open(directory: string): Promise<DiskBlobStore> {
    const store = new DiskBlobStore(directory);
    await mkdir(store.#blobs, { recursive: true });
    await mkdir(store.#uploads, { recursive: true });
    for (const name of await readdir(store.#uploads)) {
      if (name.endsWith(".tmp")) await rm(join(store.#uploads, name));
    }
    return store;
  }

  size(digest: string): Promise<number | undefined> {
    return sizeOf(join(this.#blobs, digest));
  }

  read(digest: string, offset = 0): AsyncIterable<Uint8Array> {
    return createReadStream(join(this.#blobs, digest), { start: offset });
  }

  async put(bytes: Uint8Array): Promise<string> {
    const digest = sha256(bytes);
    await this.#turns.take(digest, async () => {
      if ((await this.size(digest)) !== undefined) return;
      await writeFileDurably(join(this.#blobs, digest), bytes, this.#uploads);
    });
    return digest;
  }

  async append(
    upload: UploadRef,
    offset: number,
    chunks: Chunks,
    bytesMax: number,
  ): Promise<number> {
    const path = this.#pathOf(upload);
    let end = offset;
    for await (const chunk of chunks) {
      if (end + chunk.length > bytesMax) {
        throw new DunlinError(
          "TooLarge",
          `The ${upload.kind} is larger than ${formatBytes(bytesMax)}`,
          "Raise Resources.Disk.",
        );
      }
      const size = await this.#turns.take(path, () => appendAt(path, end, chunk));
      end += chunk.length;
      if (size !== end) return size;
    }
    return (await sizeOf(path)) ?? 0;
  }

  async *readUpload(upload: UploadRef, offset: number): AsyncGenerator<Uint8Array> {
    try {
      yield* createReadStream(this.#pathOf(upload), { start: offset });
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error;
    }
  }

  commit(upload: UploadRef, digest: string, size: number): Promise<UploadState> {
    const path = this.#pathOf(upload);
    const commit = async (): Promise<UploadState> => {
      if ((await this.size(digest)) === size) {
        await rm(path, { force: true });
        return { size, committed: true };
      }
      const arrived = (await sizeOf(path)) ?? 0;
      if (arrived === 0 || arrived < size) return { size: arrived, committed: false };
      if ((await sha256OfFile(path)) !== digest) {
        await rm(path);
        return { size: 0, committed: false };
      }
      await syncPath(path);
      await rename(path, join(this.#blobs, digest));
      await syncPath(this.#blobs);
      return { size, committed: true };
    };
    // A blob is seen only once it is synced, since everyone who looks takes the digest's turn.
    return this.#turns.take(path, () => this.#turns.take(digest, commit));
  }

  discard(upload: UploadRef): Promise<void> {
    const path = this.#pathOf(upload);
    return this.#turns.take(path, () => rm(path, { force: true }));
  }

  #pathOf({ executionId, run, kind }: UploadRef): string {
    return join(this.#uploads, `${executionId}.${run}.${kind}`);
  }
}

/** Appends only if the file ends at `offset`, and answers with its size. */
async function appendAt(path: string, offset: number, chunk: Uint8Array): Promise<number> {
  const file = await open(path, "a", 0o600);
  try {
    const { size } = await file.stat();
    if (size !== offset) return size;
    await file.appendFile(chunk);
    return size + chunk.length;
  } finally {
    await file.close();
  }
}
