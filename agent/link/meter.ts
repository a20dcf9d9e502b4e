import { isClockPlausible, likelyTimeMs } from "../../core/base/plausible-time.ts";
import { formatBytes, MiB } from "../../core/base/units.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import { type Clock, sleep } from "../../core/platform/clock.ts";
import type { Store } from "../../core/platform/store.ts";
import { keys } from "../store/layout.ts";

/** What a power cut may leave uncounted. Heartbeats take days to come to this, so an idle agent stays quiet. */
const UNSAVED_BYTES_MAX = 1 * MiB;
const SAVE_INTERVAL_MS_MIN = 10_000;
const HOLD_CHECK_MS = 60_000;

export interface BudgetSettings {
  monthlyBudgetBytes?: number;
  /** The day of the month, in UTC, on which the count starts over. */
  budgetResetDay?: number;
}

interface Count {
  /** When it began. Unknown until the clock is set. */
  sinceMs?: number;
  bytes: number;
}

/** Counts the bytes that this node moves in a month, in both directions. */
export class Meter {
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #skewMs: () => number | undefined;
  readonly #settings: BudgetSettings;
  readonly #followed = new Set<() => void>();
  #count: Count;
  #saved = { bytes: 0, atMs: Number.NEGATIVE_INFINITY };

  private constructor(
    store: Store,
    clock: Clock,
    skewMs: () => number | undefined,
    settings: BudgetSettings,
    count: Count,
  ) {
    this.#store = store;
    this.#clock = clock;
    this.#skewMs = skewMs;
    this.#settings = settings;
    this.#count = count;
    this.#saved.bytes = count.bytes;
  }

  static async open(
    store: Store,
    clock: Clock,
    skewMs: () => number | undefined,
    settings: BudgetSettings,
  ): Promise<Meter> {
    const count = (await store.get<Count>(keys.traffic)) ?? { bytes: 0 };
    return new Meter(store, clock, skewMs, settings, count);
  }

  get hasBudget(): boolean {
    return this.#settings.monthlyBudgetBytes !== undefined;
  }

  get reading(): { bytes: number; budgetBytes?: number } {
    for (const catchUp of this.#followed) catchUp();
    this.#turnOver();
    return { bytes: this.#count.bytes, budgetBytes: this.#settings.monthlyBudgetBytes };
  }

  /** Reads on from the node's name. Nothing while there is budget left. */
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

  /** For traffic that does not announce itself. `catchUp` is to add it, before each reading. */
  follow(catchUp: () => void): Closable {
    this.#followed.add(catchUp);
    return { close: () => void this.#followed.delete(catchUp) };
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

  #turnOver(): void {
    const skewMs = this.#skewMs();
    const nowMs = likelyTimeMs(this.#clock.wallMs(), skewMs);
    if (!isClockPlausible(nowMs)) return;
    const { sinceMs = nowMs, bytes } = this.#count;
    const months = this.#monthOf(nowMs) - this.#monthOf(sinceMs);
    // A wrong clock must not refill the budget: on its own, it is believed only about the next month.
    const isConfirmed = skewMs !== undefined;
    if (months === 1 || (months > 1 && isConfirmed)) {
      this.#count = { sinceMs: nowMs, bytes: 0 };
      this.#saved.bytes = 0;
    } else this.#count = { sinceMs: months < -1 && isConfirmed ? nowMs : sinceMs, bytes };
  }

  /** Since the year 0. Each begins on the reset day. */
  #monthOf(wallMs: number): number {
    const date = new Date(wallMs);
    const isBeforeReset = date.getUTCDate() < (this.#settings.budgetResetDay ?? 1);
    return date.getUTCFullYear() * 12 + date.getUTCMonth() - (isBeforeReset ? 1 : 0);
  }
}
