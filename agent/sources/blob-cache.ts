import { mkdir, readdir, rename, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { ENTRY_COST_BYTES, MiB } from "../../core/model/resources.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import { sha256OfFile, unlessMissing } from "../../core/platform/files.ts";
import { Turns } from "../../core/platform/turns.ts";

const CACHE_BYTES_MAX = 512 * MiB;
const PARTIAL = ".part";

/** A resumed download may have kept bytes that a power cut left wrong. */
const FILL_ATTEMPTS = 2;

export interface Wanted {
  sha256: string;
  size: number;
  /** Completes the file at the path, which may hold the start of it already. */
  fill(path: string): Promise<void>;
}

/**
 * Files by their SHA-256, the least recently used going first. Nothing is synced: a file found at
 * start-up is checked against its name before its first use.
 */
export class BlobCache {
  readonly #directory: string;
  readonly #bytesMax: number;
  /** In order of use, the oldest first. */
  readonly #entries = new Map<string, { cost: number; isVerified: boolean }>();
  readonly #pins = new Map<string, number>();
  readonly #turns = new Turns();
  #bytes = 0;

  private constructor(directory: string, bytesMax: number) {
    this.#directory = directory;
    this.#bytesMax = bytesMax;
  }

  static async open(directory: string, bytesMax: number = CACHE_BYTES_MAX): Promise<BlobCache> {
    const cache = new BlobCache(directory, bytesMax);
    await mkdir(directory, { recursive: true });
    const names = await readdir(directory);
    const files = await Promise.all(
      names.map(async (name) => ({ name, info: await stat(join(directory, name)) })),
    );
    for (const { name, info } of files.sort((a, b) => a.info.mtimeMs - b.info.mtimeMs)) {
      cache.#note(name.replace(PARTIAL, ""), info.size, false);
    }
    return cache;
  }

  /** Keeps a file from being evicted until the pin is closed. */
  pin(digest: string): Closable {
    this.#pins.set(digest, (this.#pins.get(digest) ?? 0) + 1);
    return {
      close: () => {
        const pins = (this.#pins.get(digest) ?? 1) - 1;
        if (pins > 0) this.#pins.set(digest, pins);
        else this.#pins.delete(digest);
      },
    };
  }

  /** The file's path. Those who want it at the same time share one fill. */
  fetch({ sha256, size, fill }: Wanted): Promise<string> {
    const path = join(this.#directory, sha256);
    return this.#turns.take(sha256, async () => {
      const wasVerified = this.#entries.get(sha256)?.isVerified ?? false;
      this.#note(sha256, size, wasVerified);
      const isThere = wasVerified
        ? (await unlessMissing(stat(path)))?.size === size
        : (await unlessMissing(sha256OfFile(path))) === sha256;
      if (!isThere) {
        await this.#evict();
        await fillVerified(path, sha256, fill);
      }
      this.#note(sha256, size, true);
      return path;
    });
  }

  #note(digest: string, size: number, isVerified: boolean): void {
    this.#drop(digest);
    const cost = Math.max(size, ENTRY_COST_BYTES);
    this.#entries.set(digest, { cost, isVerified });
    this.#bytes += cost;
  }

  #drop(digest: string): void {
    this.#bytes -= this.#entries.get(digest)?.cost ?? 0;
    this.#entries.delete(digest);
  }

  async #evict(): Promise<void> {
    for (const digest of this.#entries.keys()) {
      if (this.#bytes <= this.#bytesMax) return;
      if (this.#pins.has(digest) || this.#turns.isTaken(digest)) continue;
      this.#drop(digest);
      const path = join(this.#directory, digest);
      await this.#turns.take(digest, async () => {
        await rm(path, { force: true });
        await rm(path + PARTIAL, { force: true });
      });
    }
  }
}

async function fillVerified(path: string, digest: string, fill: Wanted["fill"]): Promise<void> {
  await mkdir(join(path, ".."), { recursive: true });
  for (let attempt = 0; attempt < FILL_ATTEMPTS; attempt++) {
    await fill(path + PARTIAL);
    if ((await sha256OfFile(path + PARTIAL)) === digest) return rename(path + PARTIAL, path);
    await rm(path + PARTIAL);
  }
  throw new Error(`the data for ${digest} arrived damaged`);
}
