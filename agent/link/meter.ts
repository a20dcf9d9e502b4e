import { isClockPlausible, likelyTimeMs } from "../../core/base/plausible-time.ts";
import { formatBytes, MiB } from "../../core/base/units.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import { type Clock, sleep } from "../../core/platform/clock.ts";
import type { Store } from "../../core/platform/store.ts";
import { keys } from "../store/layout.ts";

/** A power cut may lose this much of the count. Heartbeats need days for it, so idle writes are rare. */
const UNSAVED_BYTES_MAX = 1 * MiB;
const SAVE_INTERVAL_MS_MIN = 10_000;
const HOLD_CHECK_MS = 60_000;

export interface BudgetSettings {
  monthlyBudgetBytes?: number;
  /** The day of the month, in UTC, on which the count starts over. */
  budgetResetDay?: number;
}

interface Count {
  /** When the count began. It is unknown until the clock is set. */
  sinceMs?: number;
  bytes: number;
}

/** Counts the bytes that this node moves in a month, in both directions. */
export class Meter {
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #skewMs: () => number | undefined;
  readonly #settings: BudgetSettings;
  readonly #collectors = new Set<() => void>();
  #count: Count = { bytes: 0 };
  #saved = { bytes: 0, atMs: Number.NEGATIVE_INFINITY };

  constructor(
    store: Store,
    clock: Clock,
    skewMs: () => number | undefined,
    settings: BudgetSettings,
  ) {
    this.#store = store;
    this.#clock = clock;
    this.#skewMs = skewMs;
    this.#settings = settings;
  }

  /** Continues from the stored count. */
  async load(): Promise<this> {
    this.#count = (await this.#store.get<Count>(keys.traffic)) ?? this.#count;
    this.#saved.bytes = this.#count.bytes;
    return this;
  }

  get hasBudget(): boolean {
    return this.#settings.monthlyBudgetBytes !== undefined;
  }

  get reading(): { bytes: number; budgetBytes?: number } {
    for (const collect of this.#collectors) collect();
    this.#rollOver();
    return { bytes: this.#count.bytes, budgetBytes: this.#settings.monthlyBudgetBytes };
  }

  /** A phrase to follow the node's name, or undefined while there is budget left. */
  get whyExhausted(): string | undefined {
    const { bytes, budgetBytes = Number.POSITIVE_INFINITY } = this.reading;
    return bytes >= budgetBytes
      ? `has used up its monthly budget of ${formatBytes(budgetBytes)}`
      : undefined;
  }

  readonly add = (bytes: number): void => {
    this.#count.bytes += bytes;
    const isDue = this.#count.bytes - this.#saved.bytes >= UNSAVED_BYTES_MAX;
    if (isDue && this.#clock.monotonicMs() - this.#saved.atMs >= SAVE_INTERVAL_MS_MIN)
      void this.#save();
  };

  /** Registers traffic that must be polled. `collect` is called before each reading, to add it. */
  follow(collect: () => void): Closable {
    this.#collectors.add(collect);
    return { close: () => void this.#collectors.delete(collect) };
  }

  async whenAvailable(signal: AbortSignal): Promise<void> {
    while (this.whyExhausted) await sleep(this.#clock, HOLD_CHECK_MS, signal);
  }

  close(): Promise<void> {
    return this.#save();
  }

  async #save(): Promise<void> {
    this.#saved = { bytes: this.#count.bytes, atMs: this.#clock.monotonicMs() };
    await this.#store
      .commit([{ key: keys.traffic, value: this.#count }], { sync: false })
      .catch(() => {});
  }

  #rollOver(): void {
    const skewMs = this.#skewMs();
    const nowMs = likelyTimeMs(this.#clock.wallMs(), skewMs);
    if (!isClockPlausible(nowMs)) return;
    const { sinceMs = nowMs, bytes } = this.#count;
    const months = this.#monthOf(nowMs) - this.#monthOf(sinceMs);
    // A wrong clock must not reset the budget, so an unconfirmed clock may advance only one month.
    const isConfirmed = skewMs !== undefined;
    if (months === 1 || (months > 1 && isConfirmed)) {
      this.#count = { sinceMs: nowMs, bytes: 0 };
      this.#saved.bytes = 0;
    } else this.#count = { sinceMs: months < -1 && isConfirmed ? nowMs : sinceMs, bytes };
  }

  /** The number of months since the year 0. Each month begins on the reset day. */
  #monthOf(wallMs: number): number {
    const date = new Date(wallMs);
    const isBeforeReset = date.getUTCDate() < (this.#settings.budgetResetDay ?? 1);
    return date.getUTCFullYear() * 12 + date.getUTCMonth() - (isBeforeReset ? 1 : 0);
  }
}
