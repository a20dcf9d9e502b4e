import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../core/base/errors.ts";
import { GiB } from "../../core/base/units.ts";
import { Alarm } from "../../core/platform/clock.ts";
import { diskSpaceAt } from "../../core/platform/disk-space.ts";
import { unlessMissing } from "../../core/platform/files.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { RESERVE_BYTES, Reserve } from "../../core/platform/reserve.ts";
import { UPLOADS_DIRECTORY } from "../blobs/backend.ts";

const RESERVE_DIRECTORY = "reserve";
const CHECK_INTERVAL_MS = { normal: 30_000, whileShort: 2000 };

/** A larger disk can hold a store whose compactions need more than the smallest reserve. */
const LARGE_DISK = { bytesMin: GiB, reserveBytes: 4 * RESERVE_BYTES };

/** Matches a partial upload, which its node resends if it is removed. A log segment's name is longer. */
const UNFINISHED_UPLOAD = /^[^.]+\.\d+\.(log|result)\.[^.]+\.\d+$/;

/** Keeps a part of the disk for the store, so that it still works when another program fills the rest. */
export class StoreReserve {
  readonly #directory: string;
  readonly #platform: Platform;
  readonly #reserve: Reserve;
  readonly #nextCheck: Alarm;
  #refilling = Promise.resolve();
  #isWatching = false;

  private constructor(directory: string, bytes: number, platform: Platform) {
    this.#directory = directory;
    this.#platform = platform;
    this.#reserve = new Reserve(join(directory, RESERVE_DIRECTORY), bytes);
    this.#nextCheck = new Alarm(platform.clock);
  }

  static async of(directory: string, platform: Platform): Promise<StoreReserve> {
    const isLarge = (await diskSpaceAt(directory)).totalBytes >= LARGE_DISK.bytesMin;
    return new StoreReserve(directory, isLarge ? LARGE_DISK.reserveBytes : RESERVE_BYTES, platform);
  }

  /** Builds the reserve, and rebuilds it after use. With plenty of free space, the start does not wait for that. */
  async watch(): Promise<void> {
    this.#isWatching = true;
    if ((await diskSpaceAt(this.#directory)).freeBytes < LARGE_DISK.bytesMin) await this.#refill();
    else this.#refillIn(CHECK_INTERVAL_MS.normal);
  }

  /** Frees space for the store on a full disk. Returns false if there is nothing left to free. */
  async freeSome(): Promise<boolean> {
    this.#refillIn(CHECK_INTERVAL_MS.whileShort);
    if (await this.#reserve.freeSlice()) {
      this.#platform.logger.warn({}, "The disk is full, so the store uses a part of its reserve");
      return true;
    }
    const uploads = join(this.#directory, UPLOADS_DIRECTORY);
    const names = (await unlessMissing(readdir(uploads))) ?? [];
    const name = names.find((each) => UNFINISHED_UPLOAD.test(each));
    if (name) await rm(join(uploads, name), { force: true });
    return name !== undefined;
  }

  close(): Promise<void> {
    this.#isWatching = false;
    this.#nextCheck.clear();
    return this.#refilling;
  }

  #refillIn(delayMs: number): void {
    if (this.#isWatching) this.#nextCheck.set(delayMs, () => this.#refill());
  }

  #refill(): Promise<void> {
    this.#refilling = this.#refilling.then(async () => {
      const isWhole = await this.#reserve.refill().catch((error: unknown) => {
        this.#platform.logger.warn({ error: messageOf(error) }, "Could not rebuild the reserve");
      });
      this.#refillIn(CHECK_INTERVAL_MS[isWhole === false ? "whileShort" : "normal"]);
    });
    return this.#refilling;
  }
}
