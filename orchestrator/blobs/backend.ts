import { createReadStream } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { sizeOf, syncPath, writeFileDurably } from "../../core/platform/files.ts";
import type { DiskBudget } from "./disk-budget.ts";

export const BLOBS_DIRECTORY = "blobs";
export const UPLOADS_DIRECTORY = "uploads";

/** The storage for finished blobs. A blob is durable before it becomes visible. */
export interface BlobBackend {
  size(digest: string): Promise<number | undefined>;
  read(digest: string, offset: number): AsyncIterable<Uint8Array>;
  put(digest: string, bytes: Uint8Array): Promise<void>;
  /** Stores the file as a blob, and removes it from `path`. */
  moveIn(digest: string, path: string): Promise<void>;
  remove(digest: string): Promise<void>;
  /** The size of each blob, by digest. */
  sizes(): Promise<Map<string, number>>;
}

export class DiskBackend implements BlobBackend {
  readonly #blobs: string;
  readonly #unfinished: string;
  readonly #budget: DiskBudget;

  private constructor(directory: string, budget: DiskBudget) {
    this.#budget = budget;
    this.#blobs = join(directory, BLOBS_DIRECTORY);
    this.#unfinished = join(directory, UPLOADS_DIRECTORY);
  }

  static async open(directory: string, budget: DiskBudget): Promise<DiskBackend> {
    const backend = new DiskBackend(directory, budget);
    await mkdir(backend.#blobs, { recursive: true });
    return backend;
  }

  size(digest: string): Promise<number | undefined> {
    return sizeOf(join(this.#blobs, digest));
  }

  read(digest: string, offset: number): AsyncIterable<Uint8Array> {
    return createReadStream(join(this.#blobs, digest), { start: offset });
  }

  async put(digest: string, bytes: Uint8Array): Promise<void> {
    await this.#budget.require(bytes.length);
    await writeFileDurably(join(this.#blobs, digest), bytes, this.#unfinished);
  }

  async moveIn(digest: string, path: string): Promise<void> {
    await syncPath(path);
    await rename(path, join(this.#blobs, digest));
    await syncPath(this.#blobs);
  }

  remove(digest: string): Promise<void> {
    return rm(join(this.#blobs, digest), { force: true });
  }

  async sizes(): Promise<Map<string, number>> {
    const sizes = new Map<string, number>();
    for (const digest of await readdir(this.#blobs))
      sizes.set(digest, (await this.size(digest)) ?? 0);
    return sizes;
  }
}
