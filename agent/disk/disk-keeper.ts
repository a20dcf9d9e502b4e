import { rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../core/base/errors.ts";
import { Alarm } from "../../core/platform/clock.ts";
import { exists } from "../../core/platform/files.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { RESERVE_BYTES, Reserve } from "../../core/platform/reserve.ts";
import { CACHE_DIRECTORY, RESERVE_DIRECTORY } from "../store/layout.ts";
import { DISK_FREE_BYTES_MIN } from "./free-space.ts";

const CHECK_INTERVAL_MS = { usually: 60_000, whileShort: 2000 };

interface Cache {
  giveWay(freeBytesWanted: number): Promise<unknown>;
}

/** Keeps room on the agent's disk: has the cache give way, and spends and rebuilds the reserve. */
export class DiskKeeper {
  readonly cacheDirectory: string;
  readonly #platform: Platform;
  readonly #reserve: Reserve;
  readonly #nextCheck: Alarm;
  #cache: Cache | undefined;
  #tending = Promise.resolve();

  constructor(directory: string, platform: Platform) {
    this.cacheDirectory = join(directory, CACHE_DIRECTORY);
    this.#platform = platform;
    this.#reserve = new Reserve(join(directory, RESERVE_DIRECTORY));
    this.#nextCheck = new Alarm(platform.clock);
  }

  /** Begins the regular checks, which write nothing while all is well. */
  watch(cache: Cache): Promise<void> {
    this.#cache = cache;
    return this.tend();
  }

  /** Evicts what stands between the node and new work, and then rebuilds the reserve. */
  tend(): Promise<void> {
    this.#tending = this.#tending.then(async () => {
      if (!this.#cache) return;
      await this.#cache.giveWay(DISK_FREE_BYTES_MIN + RESERVE_BYTES);
      const isWhole = await this.#reserve.refill().catch((error: unknown) => {
        this.#platform.logger.warn({ error: messageOf(error) }, "Could not rebuild the reserve");
      });
      const afterMs = CHECK_INTERVAL_MS[isWhole === false ? "whileShort" : "usually"];
      if (this.#cache) this.#nextCheck.set(afterMs, () => this.tend());
    });
    return this.#tending;
  }

  /** For the store, which has met a full disk. Answers false if there is nothing left to free. */
  async freeSome(): Promise<boolean> {
    const wasSpent = await this.#reserve.spend();
    void this.tend();
    if (wasSpent) {
      this.#platform.logger.warn({}, "The disk is full, so the store lives on the reserve");
      return true;
    }
    // A cache that is open gives way by itself.
    if (this.#cache || !(await exists(this.cacheDirectory))) return false;
    await rm(this.cacheDirectory, { recursive: true, force: true });
    return true;
  }

  close(): Promise<void> {
    this.#cache = undefined;
    this.#nextCheck.clear();
    return this.#tending;
  }
}
