import { mkdirSync, statSync } from "node:fs";
import { mkdir, readdir, rm, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../core/base/errors.ts";
import { diskFull, isDiskFull } from "../../core/base/failure.ts";
import { ENTRY_COST_BYTES, formatBytes, MiB } from "../../core/base/units.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable } from "../../core/platform/promises.ts";
import { KeyedMutex } from "../../core/platform/turns.ts";
import { freeBytesAt } from "../disk/free-space.ts";
import { type CacheContext, CachedFile, METADATA_SUFFIX } from "./cached-file.ts";

/** Each file costs memory, and time at start-up. */
const FILES_MAX = 100_000;

/** How long a partial file that is larger than the cache is kept for its job's next try. */
const OVERSIZED_PART_MS_MAX = 3_600_000;

/** Free space is not checked for smaller files, because that would slow down a large tree. */
const CHECKED_BYTES_MIN = 1 * MiB;

const KEY = /^[\w-]+$/;

/** An LRU cache of fetched files. Each key must be a valid file name. */
export class FileCache {
  readonly #directory: string;
  readonly #bytesMax: number;
  readonly #context: CacheContext;
  /** In order of use, the oldest first. */
  readonly #entries = new Map<string, { file: CachedFile; cost: number }>();
  /** Files larger than the whole cache. They are kept only briefly, and evict nothing. */
  readonly #oversized = new Map<string, { usedAtMs: number }>();
  readonly #pins = new Map<string, number>();
  readonly #turns = new KeyedMutex();
  #background = Promise.resolve();
  #bytes = 0;
  /** The newest modification time of any file. */
  #newestMs = 0;

  private constructor(directory: string, bytesMax: number, { clock, logger }: Platform) {
    this.#directory = directory;
    this.#bytesMax = bytesMax;
    const inBackground = (work: () => Promise<void>): Promise<void> => {
      this.#background = this.#background.then(work).catch((error: unknown) => {
        logger.warn({ error: messageOf(error) }, "A cached file will not survive a restart");
      });
      return this.#background;
    };
    this.#context = { clock, inBackground };
  }

  static async open(directory: string, bytesMax: number, platform: Platform): Promise<FileCache> {
    const cache = new FileCache(directory, bytesMax, platform);
    await mkdir(directory, { recursive: true });
    const names = await readdir(directory);
    const keys = new Set(names.filter((name) => KEY.test(name)));
    for (const stray of names.filter((name) => !keys.has(name.replace(METADATA_SUFFIX, ""))))
      await rm(join(directory, stray), { recursive: true });

    const found = await Promise.all(
      [...keys].map(async (key) => ({ key, info: await stat(join(directory, key)) })),
    );
    for (const { key, info } of found.sort((a, b) => a.info.mtimeMs - b.info.mtimeMs))
      cache.#count(key, new CachedFile(join(directory, key), info.size, cache.#context));
    cache.#newestMs = found.at(-1)?.info.mtimeMs ?? 0;
    await cache.#evict();
    return cache;
  }

  /** Keeps a file from being evicted until the pin is closed. */
  pin(key: string): Closable {
    this.#pins.set(key, (this.#pins.get(key) ?? 0) + 1);
    return {
      close: () => {
        const pins = (this.#pins.get(key) ?? 1) - 1;
        if (pins > 0) this.#pins.set(key, pins);
        else this.#pins.delete(key);
        return this.#evict();
      },
    };
  }

  /** The bytes on disk under the key, whether or not they are valid. */
  bytesUnder(key: string): number {
    return this.#entries.get(key)?.file.bytes ?? 0;
  }

  /** Returns the file for reading only, without waiting for a download in progress. */
  async peek(key: string): Promise<Readonly<CachedFile> | undefined> {
    const file = this.#entries.get(key)?.file;
    if (file && !this.#turns.isTaken(key)) await this.#turns.take(key, () => file.load());
    return file;
  }

  /** Gives `work` exclusive use of the file, so that concurrent users fetch it only once. */
  use<T>(key: string, signal: AbortSignal, work: (file: CachedFile) => Promise<T>): Promise<T> {
    let hasBegun = false;
    const turn = this.#turns.take(key, async () => {
      signal.throwIfAborted();
      hasBegun = true;
      const file =
        this.#entries.get(key)?.file ??
        new CachedFile(join(this.#directory, key), 0, this.#context);
      this.#count(key, file);
      const { bytes, origin } = file;
      try {
        await file.load();
        if (!file.isWhole) mkdirSync(this.#directory, { recursive: true });
        return await work(file);
      } catch (error) {
        // On a full disk, the free space matters more than a partial file.
        if (isDiskFull(error) && !file.isWhole) await file.remove();
        throw error;
      } finally {
        this.#count(key, file);
        const isWritten = file.bytes !== bytes || (origin !== undefined && file.origin !== origin);
        if (isWritten) await this.#markNewest(file.path).catch(() => {});
      }
    });
    const done = turn.finally(() => this.#evict());
    // Started work is awaited, because it handles the signal itself and may still be writing.
    return abortable(done, signal).catch((error) => (hasBegun ? done : Promise.reject(error)));
  }

  /** Evicts until `bytes` more would fit in the cache, or until nothing can be evicted. */
  makeSpace(bytes: number): Promise<void> {
    return this.#evict(bytes > this.#bytesMax ? 0 : bytes);
  }

  /** Evicts until the disk has space for a download. @throws if that is not possible. */
  async requireDisk(bytes: number): Promise<void> {
    if (bytes < CHECKED_BYTES_MIN) return;
    const freeBytes = await freeBytesAt(this.#directory);
    if (freeBytes >= bytes) return;
    // The cache is not emptied for a file that would still not fit.
    if (freeBytes + this.#bytes >= bytes && (await this.evictUntilFree(bytes + CHECKED_BYTES_MIN)))
      return;
    const [needed, free] = [bytes, freeBytes].map(formatBytes);
    throw diskFull(`An input needs ${needed}, and the node's disk has ${free} free`);
  }

  /** Evicts until the disk has `freeBytesMin` free. Returns false if that is not possible. */
  async evictUntilFree(freeBytesMin: number): Promise<boolean> {
    const hasSpace = async (): Promise<boolean> =>
      (await freeBytesAt(this.#directory)) >= freeBytesMin;
    if (await hasSpace()) return true;
    for (const key of [...this.#entries.keys()]) {
      // Dropping a file that a run has linked would free nothing.
      const info = await stat(join(this.#directory, key)).catch(() => undefined);
      if (info && info.nlink > 1) continue;
      await this.#drop(key);
      if (await hasSpace()) return true;
    }
    return false;
  }

  /** Waits until every fetched file is synced. */
  close(): Promise<void> {
    return this.#background;
  }

  /** Modification times give the LRU order after a restart, so they rise even if the clock falls. */
  async #markNewest(path: string): Promise<void> {
    const { mtimeMs } = statSync(path);
    const isBehind = mtimeMs < this.#newestMs;
    this.#newestMs = isBehind ? this.#newestMs + 1 : mtimeMs;
    if (isBehind) await utimes(path, this.#newestMs / 1000, this.#newestMs / 1000);
  }

  #count(key: string, file: CachedFile): void {
    this.#forget(key);
    const cost = Math.max(file.bytes, ENTRY_COST_BYTES);
    this.#entries.set(key, { file, cost });
    if (cost <= this.#bytesMax) this.#bytes += cost;
    else this.#oversized.set(key, { usedAtMs: this.#context.clock.monotonicMs() });
  }

  #forget(key: string): void {
    if (!this.#oversized.delete(key)) this.#bytes -= this.#entries.get(key)?.cost ?? 0;
    this.#entries.delete(key);
  }

  async #evict(comingBytes = 0): Promise<void> {
    // The latest partial file stays, or it could never finish over a link that keeps dropping.
    const latest = [...this.#oversized.keys()].at(-1);
    for (const [key, { usedAtMs }] of this.#oversized) {
      const isStale = this.#context.clock.monotonicMs() - usedAtMs > OVERSIZED_PART_MS_MAX;
      if (key !== latest || isStale || this.#entries.get(key)?.file.isWhole) await this.#drop(key);
    }
    for (const key of this.#entries.keys()) {
      if (this.#bytes + comingBytes <= this.#bytesMax && this.#entries.size <= FILES_MAX) return;
      await this.#drop(key);
    }
  }

  async #drop(key: string): Promise<void> {
    const file = this.#entries.get(key)?.file;
    if (!file || this.#pins.has(key) || this.#turns.isTaken(key)) return;
    this.#forget(key);
    // A file that can't be removed is counted again at the next start.
    await this.#turns.take(key, () => file.remove()).catch(() => {});
  }
}
