import { rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../core/base/errors.ts";
import { Alarm } from "../../core/platform/clock.ts";
import { exists } from "../../core/platform/files.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { RESERVE_BYTES, Reserve } from "../../core/platform/reserve.ts";
import { CACHE_DIRECTORY, RESERVE_DIRECTORY } from "../store/layout.ts";
import { DISK_FREE_BYTES_MIN } from "./free-space.ts";

const CHECK_INTERVAL_MS = { normal: 60_000, lowOnSpace: 2000 };

interface Cache {
  evictUntilFree(freeBytesWanted: number): Promise<unknown>;
}

/** Keeps free space on the agent's disk: evicts from the cache, and uses and refills the reserve. */
export class DiskKeeper {
  readonly cacheDirectory: string;
  readonly #platform: Platform;
  readonly #reserve: Reserve;
  readonly #nextCheck: Alarm;
  #cache: Cache | undefined;
  #checking = Promise.resolve();

  constructor(directory: string, platform: Platform) {
    this.cacheDirectory = join(directory, CACHE_DIRECTORY);
    this.#platform = platform;
    this.#reserve = new Reserve(join(directory, RESERVE_DIRECTORY));
    this.#nextCheck = new Alarm(platform.clock);
  }

  /** Starts the periodic checks, which write nothing while there is enough space. */
  watch(cache: Cache): Promise<void> {
    this.#cache = cache;
    return this.check();
  }

  /** Evicts until the node has enough free space for new work, and then refills the reserve. */
  check(): Promise<void> {
    this.#checking = this.#checking.then(async () => {
      if (!this.#cache) return;
      await this.#cache.evictUntilFree(DISK_FREE_BYTES_MIN + RESERVE_BYTES);
      const isWhole = await this.#reserve.refill().catch((error: unknown) => {
        this.#platform.logger.warn({ error: messageOf(error) }, "Could not rebuild the reserve");
      });
      const afterMs = CHECK_INTERVAL_MS[isWhole === false ? "lowOnSpace" : "normal"];
      if (this.#cache) this.#nextCheck.set(afterMs, () => this.check());
    });
    return this.#checking;
  }

  /** Frees space after the store has hit a full disk. Returns false if nothing is left to free. */
  async freeSome(): Promise<boolean> {
    const wasFreed = await this.#reserve.freeSlice();
    void this.check();
    if (wasFreed) {
      this.#platform.logger.warn({}, "The disk is full, so the store uses its reserved space");
      return true;
    }
    // An open cache has its files evicted by the check that was started above.
    if (this.#cache || !(await exists(this.cacheDirectory))) return false;
    await rm(this.cacheDirectory, { recursive: true, force: true });
    return true;
  }

  close(): Promise<void> {
    this.#cache = undefined;
    this.#nextCheck.clear();
    return this.#checking;
  }
}
