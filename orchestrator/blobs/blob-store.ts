import { createReadStream } from "node:fs";
import { mkdir, open, readdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { codeOf, DunlinError } from "../../core/base/errors.ts";
import type { Chunks } from "../../core/base/frames.ts";
import { formatBytes } from "../../core/base/units.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import { sha256OfFile, sizeOf } from "../../core/platform/files.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { KeyedMutex } from "../../core/platform/turns.ts";
import type { UploadRef, UploadState } from "../../core/protocol/transfers.ts";
import { type BlobBackend, UPLOADS_DIRECTORY } from "./backend.ts";
import { LogSegments, nameOf, uploadNamed } from "./log-segments.ts";

/** A file that a user uploads. Each namespace has its own, so none can see another's progress. */
export interface FileUpload {
  kind: "file";
  namespace: string;
  digest: string;
}

type Upload = UploadRef | FileUpload;

const FILE_PREFIX = "file.";

/** A run's or a namespace's reference to a blob. */
export interface BlobRef {
  /** The namespace already has the blob, so the bytes need not be sent again. */
  isOwned: boolean;
  /** Stores the reference. Called after the upload is verified, and before the blob could be collected. */
  record(): Promise<void>;
}

/** Stores files durably by their SHA-256. An upload stays on the local disk until it is complete. */
export class BlobStore {
  totalBytes = 0;
  readonly logs: LogSegments;
  readonly #backend: BlobBackend;
  readonly #uploads: string;
  /** A sender may retry while its stalled request is still open, so work on one file is serialized. */
  readonly #turns = new KeyedMutex();
  readonly #holds = new Set<{ has(digest: string): boolean }>();
  /** The paths of uploads that may be on disk. Most runs have none, and so need no disk access. */
  readonly #begun = new Set<string>();

  private constructor(uploads: string, backend: BlobBackend, logs: LogSegments) {
    this.logs = logs;
    this.#backend = backend;
    this.#uploads = uploads;
  }

  static async open(directory: string, backend: BlobBackend): Promise<BlobStore> {
    const uploads = join(directory, UPLOADS_DIRECTORY);
    await mkdir(uploads, { recursive: true });
    const store = new BlobStore(uploads, backend, await LogSegments.open(uploads));
    for (const name of await readdir(uploads)) {
      const path = join(uploads, name);
      if (name.endsWith(".tmp")) await rm(path);
      else store.#begun.add(path);
    }
    return store;
  }

  size(digest: string): Promise<number | undefined> {
    return this.#backend.size(digest);
  }

  read(digest: string, offset = 0): AsyncIterable<Uint8Array> {
    return this.#backend.read(digest, offset);
  }

  /** `digest` saves hashing the bytes again. */
  async put(bytes: Uint8Array, digest: string = sha256(bytes)): Promise<string> {
    await this.#turns.take(digest, async () => {
      if ((await this.size(digest)) !== undefined) return;
      await this.#backend.put(digest, bytes);
      this.totalBytes += bytes.length;
    });
    return digest;
  }

  /** Appends to an upload if `offset` is its end. Either way, returns the upload's size. */
  async append(upload: Upload, offset: number, chunks: Chunks, bytesMax: number): Promise<number> {
    const path = this.#pathOf(upload);
    let end = offset;
    for await (const chunk of chunks) {
      if (end + chunk.length > bytesMax) {
        throw new DunlinError(
          "TooLarge",
          `The ${upload.kind} is larger than ${formatBytes(bytesMax)}`,
          upload.kind === "file" ? "Give its real size." : "Raise Resources.Disk.",
        );
      }
      const size = await this.#turns.take(path, () => {
        this.#begun.add(path);
        return appendAt(path, end, chunk);
      });
      end += chunk.length;
      if (size !== end) return size;
    }
    return this.uploadedBytes(upload);
  }

  async uploadedBytes(upload: Upload): Promise<number> {
    return (await sizeOf(this.#pathOf(upload))) ?? 0;
  }

  /** The bytes that have arrived so far. A committed upload has none. */
  async *readUpload(upload: UploadRef, offset: number): AsyncGenerator<Uint8Array> {
    try {
      yield* createReadStream(this.#pathOf(upload), { start: offset });
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error;
    }
  }

  /** Turns a complete upload into a blob, or discards it if its digest is wrong. Safe to repeat. */
  commit(upload: Upload, digest: string, size: number, ref?: BlobRef): Promise<UploadState> {
    const path = this.#pathOf(upload);
    const commit = async (): Promise<UploadState> => {
      const isStored = (await this.size(digest)) === size;
      if (!isStored || ref?.isOwned === false) {
        const arrived = (await sizeOf(path)) ?? 0;
        if (arrived === 0 || arrived < size) return { size: arrived, committed: false };
        if (arrived > size || (await sha256OfFile(path)) !== digest) {
          await this.#remove(path);
          return { size: 0, committed: false };
        }
      }
      await ref?.record();
      if (isStored) await this.#remove(path);
      else {
        await this.#backend.moveIn(digest, path);
        this.#begun.delete(path);
        this.totalBytes += size;
      }
      return { size, committed: true };
    };
    // Commits and checks of one digest are serialized, so none of them sees the blob before it is synced.
    return this.#turns.take(path, () => this.#turns.take(digest, commit));
  }

  async discard(upload: Upload): Promise<void> {
    const path = this.#pathOf(upload);
    await this.#turns.take(path, () => this.#remove(path));
    if (upload.kind !== "file") await this.logs.discard(upload);
  }

  /** Removes every partial file from a user but these. Nothing may be uploading meanwhile. */
  async discardFilesExcept(kept: FileUpload[]): Promise<void> {
    const paths = new Set(kept.map((upload) => this.#pathOf(upload)));
    for (const path of this.#begun)
      if (basename(path).startsWith(FILE_PREFIX) && !paths.has(path)) await this.#remove(path);
  }

  async #remove(uploadPath: string): Promise<void> {
    if (!this.#begun.has(uploadPath)) return;
    await rm(uploadPath, { force: true });
    this.#begun.delete(uploadPath);
  }

  /** No blob that `work` checks or puts is removed before `work` is done. */
  async holding<T>(work: (held: Pick<BlobStore, "size" | "put">) => Promise<T>): Promise<T> {
    const digests = new Set<string>();
    this.#holds.add(digests);
    try {
      return await work({
        size: (digest) => {
          digests.add(digest);
          return this.#turns.take(digest, () => this.size(digest));
        },
        put: (bytes, digest = sha256(bytes)) => {
          digests.add(digest);
          return this.put(bytes, digest);
        },
      });
    } finally {
      this.#holds.delete(digests);
    }
  }

  /** No blob that matches is removed until the hold is closed. */
  hold(matches: (digest: string) => boolean): Closable {
    const hold = { has: matches };
    this.#holds.add(hold);
    return { close: () => void this.#holds.delete(hold) };
  }

  /** Returns the bytes freed, or undefined if the blob is unused but held. */
  removeUnless(digest: string, isUsed: () => Promise<boolean>): Promise<number | undefined> {
    // A holder stores its reference before it releases the hold, and a later holder waits for this removal.
    const isHeld = (): boolean => [...this.#holds].some((hold) => hold.has(digest));
    return this.#turns.take(digest, async () => {
      const wasHeld = isHeld();
      if (await isUsed()) return 0;
      const size = (await this.size(digest)) ?? 0;
      if (wasHeld || isHeld()) return undefined;
      await this.#backend.remove(digest);
      this.totalBytes -= size;
      return size;
    });
  }

  /** Lists every digest, and recounts `totalBytes`. */
  async scan(): Promise<string[]> {
    const sizes = await this.#backend.sizes();
    this.totalBytes = [...sizes.values()].reduce((sum, size) => sum + size, 0);
    return [...sizes.keys()];
  }

  async uploads(): Promise<UploadRef[]> {
    return (await readdir(this.#uploads)).flatMap((name) => uploadNamed(name) ?? []);
  }

  #pathOf(upload: Upload): string {
    if (upload.kind !== "file") return join(this.#uploads, nameOf(upload));
    // The namespace is hashed, because some file systems ignore case.
    return join(this.#uploads, `${FILE_PREFIX}${sha256(upload.namespace)}.${upload.digest}`);
  }
}

/** Appends only if the file ends at `offset`. Returns the file's size. */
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
