import { combineResources, NO_RESOURCES, type Resources } from "../../core/model/resources.ts";
import type { Accounts } from "../scheduler/plan/queue-usage.ts";

/** Usage of this age counts half. It is also about the longest time that a new queue is favoured. */
const HALF_LIFE_MS = 600_000;

/** A moving average of each queue's usage in each pool. It is not stored, so a restart resets it. */
export class RecentUsage {
  readonly #used: Accounts;
  readonly #samples = new Map<string, { average: Resources; atSteadyMs: number }>();

  constructor(used: Accounts) {
    this.#used = used;
  }

  of(queue: string, pool: string, nowSteadyMs: number): Resources {
    const sample = this.#samples.get(`${queue}/${pool}`);
    if (!sample) return NO_RESOURCES;
    const weight = 0.5 ** (Math.max(0, nowSteadyMs - sample.atSteadyMs) / HALF_LIFE_MS);
    const used = this.#used.of(queue, pool);
    return combineResources(used, sample.average, (now, before) => now + weight * (before - now));
  }

  /** Must be called before the usage changes, because `of` takes it as constant since the last sample. */
  sample(queue: string, pool: string, atSteadyMs: number): void {
    const average = this.of(queue, pool, atSteadyMs);
    this.#samples.set(`${queue}/${pool}`, { average, atSteadyMs });
  }
}
