import { mkdir, readdir, rm, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../core/base/errors.ts";
import { diskFull, isDiskFull } from "../../core/base/failure.ts";
import { ENTRY_COST_BYTES, formatBytes, MiB } from "../../core/base/units.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable } from "../../core/platform/promises.ts";
import { Turns } from "../../core/platform/turns.ts";
import { freeBytesAt } from "../disk/free-space.ts";
import { type Backing, CachedFile, NOTE_SUFFIX } from "./cached-file.ts";

/** Each costs memory, and time at start-up. */
const FILES_MAX = 100_000;

/** How long the start of a file that is larger than the cache waits for its job to come back. */
const OVERSIZED_PART_MS_MAX = 3_600_000;

/** A smaller file is just tried: asking the disk first would slow down a tree of them. */
const CHECKED_BYTES_MIN = 1 * MiB;

const KEY = /^[\w-]+$/;

/** Every fetched file, under a key that can be a file's name. The least recently used go first. */
export class FileCache {
  readonly #directory: string;
  readonly #bytesMax: number;
  readonly #backing: Backing;
  /** In order of use, the oldest first. */
  readonly #entries = new Map<string, { file: CachedFile; cost: number }>();
  /** Files larger than the whole cache. They only pass through, and displace nothing. */
  readonly #oversized = new Map<string, { usedAtMs: number }>();
  readonly #pins = new Map<string, number>();
  readonly #turns = new Turns();
  #background = Promise.resolve();
  #bytes = 0;
  /** The latest time on any file. */
  #newestMs = 0;

  private constructor(directory: string, bytesMax: number, { clock, logger }: Platform) {
    this.#directory = directory;
    this.#bytesMax = bytesMax;
    const inBackground = (work: () => Promise<void>): Promise<void> => {
      this.#background = this.#background.then(work).catch((error: unknown) => {
        logger.warn({ error: messageOf(error) }, "A cached file will not outlast a restart");
      });
      return this.#background;
    };
    this.#backing = { clock, inBackground };
  }

  static async open(directory: string, bytesMax: number, platform: Platform): Promise<FileCache> {
    const cache = new FileCache(directory, bytesMax, platform);
    await mkdir(directory, { recursive: true });
    const names = await readdir(directory);
    const keys = new Set(names.filter((name) => KEY.test(name)));
    for (const stray of names.filter((name) => !keys.has(name.replace(NOTE_SUFFIX, ""))))
      await rm(join(directory, stray), { recursive: true });

    const found = await Promise.all(
      [...keys].map(async (key) => ({ key, info: await stat(join(directory, key)) })),
    );
    for (const { key, info } of found.sort((a, b) => a.info.mtimeMs - b.info.mtimeMs))
      cache.#count(key, new CachedFile(join(directory, key), info.size, cache.#backing));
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

  /** What is on disk under the key, good or not. */
  bytesUnder(key: string): number {
    return this.#entries.get(key)?.file.bytes ?? 0;
  }

  /** The file as it stands, to look at only. A download under way is not waited for. */
  async peek(key: string): Promise<Readonly<CachedFile> | undefined> {
    const file = this.#entries.get(key)?.file;
    if (file && !this.#turns.isTaken(key)) await this.#turns.take(key, () => file.load());
    return file;
  }

  /** Gives `work` the file to itself, so those who want it at the same time fetch it once. */
  use<T>(key: string, signal: AbortSignal, work: (file: CachedFile) => Promise<T>): Promise<T> {
    let hasBegun = false;
    const turn = this.#turns.take(key, async () => {
      signal.throwIfAborted();
      hasBegun = true;
      const file =
        this.#entries.get(key)?.file ??
        new CachedFile(join(this.#directory, key), 0, this.#backing);
      this.#count(key, file);
      const { bytes, origin } = file;
      try {
        await file.load();
        if (!file.isWhole) await mkdir(this.#directory, { recursive: true });
        return await work(file);
      } catch (error) {
        // The start of a file is worth less than the last of the disk.
        if (isDiskFull(error) && !file.isWhole) await file.remove();
        throw error;
      } finally {
        this.#count(key, file);
        const isWritten = file.bytes !== bytes || (origin !== undefined && file.origin !== origin);
        if (isWritten) await this.#markNewest(file.path).catch(() => {});
      }
    });
    const done = turn.finally(() => this.#evict());
    // Work that has begun heeds the signal itself, and may still be writing to a workspace.
    return abortable(done, signal).catch((error) => (hasBegun ? done : Promise.reject(error)));
  }

  /** Evicts until that many more bytes would fit, or until nothing more can go. */
  makeSpace(bytes: number): Promise<void> {
    return this.#evict(bytes > this.#bytesMax ? 0 : bytes);
  }

  /** Evicts until the disk itself can take a download. @throws if it can't, before any is fetched. */
  async requireDisk(bytes: number): Promise<void> {
    if (bytes < CHECKED_BYTES_MIN) return;
    const freeBytes = await freeBytesAt(this.#directory);
    if (freeBytes >= bytes) return;
    // The cache is not emptied for a file that would still not fit.
    if (freeBytes + this.#bytes >= bytes && (await this.giveWay(bytes + CHECKED_BYTES_MIN))) return;
    const [needed, free] = [bytes, freeBytes].map(formatBytes);
    throw diskFull(`An input needs ${needed}, and the node's disk has ${free} free`);
  }

  /** Evicts until that much of the disk is free. Answers false if nothing more can go. */
  async giveWay(freeBytesMin: number): Promise<boolean> {
    const hasRoom = async (): Promise<boolean> =>
      (await freeBytesAt(this.#directory)) >= freeBytesMin;
    if (await hasRoom()) return true;
    for (const key of [...this.#entries.keys()]) {
      // Dropping a file that a run has linked would free nothing.
      const info = await stat(join(this.#directory, key)).catch(() => undefined);
      if (info && info.nlink > 1) continue;
      await this.#drop(key);
      if (await hasRoom()) return true;
    }
    return false;
  }

  /** Waits until all that was fetched would outlast a restart. */
  close(): Promise<void> {
    return this.#background;
  }

  /** The files' times are their order after a restart, so they must rise even if the clock falls. */
  async #markNewest(path: string): Promise<void> {
    const { mtimeMs } = await stat(path);
    const isBehind = mtimeMs < this.#newestMs;
    this.#newestMs = isBehind ? this.#newestMs + 1 : mtimeMs;
    if (isBehind) await utimes(path, this.#newestMs / 1000, this.#newestMs / 1000);
  }

  #count(key: string, file: CachedFile): void {
    this.#forget(key);
    const cost = Math.max(file.bytes, ENTRY_COST_BYTES);
    this.#entries.set(key, { file, cost });
    if (cost <= this.#bytesMax) this.#bytes += cost;
    else this.#oversized.set(key, { usedAtMs: this.#backing.clock.monotonicMs() });
  }

  #forget(key: string): void {
    if (!this.#oversized.delete(key)) this.#bytes -= this.#entries.get(key)?.cost ?? 0;
    this.#entries.delete(key);
  }

  async #evict(comingBytes = 0): Promise<void> {
    // The start of the latest may stay, or it would never get across a link that keeps dropping.
    const latest = [...this.#oversized.keys()].at(-1);
    for (const [key, { usedAtMs }] of this.#oversized) {
      const isStale = this.#backing.clock.monotonicMs() - usedAtMs > OVERSIZED_PART_MS_MAX;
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
    // If it can't be removed, it is counted again at the next start.
    await this.#turns.take(key, () => file.remove()).catch(() => {});
  }
}
