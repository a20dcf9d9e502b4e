import type { Allocation } from "../../core/model/job.ts";
import { DEFAULT_QUEUE, DEFAULT_QUEUE_SETTINGS, type Queue } from "../../core/model/queue.ts";
import { NO_RESOURCES, RESOURCE_KINDS, type Resources } from "../../core/model/resources.ts";
import { Accounts } from "../scheduler/plan/queue-usage.ts";

/** Use that lies this far back counts half. It is also about the longest that a newcomer is favoured. */
const HALF_LIFE_MS = 600_000;

/** The queues, and what each holds. */
export class QueueBook {
  readonly #queues = new Map<string, Queue>([[DEFAULT_QUEUE, DEFAULT_QUEUE_SETTINGS]]);
  readonly #used = new Accounts();
  /** As of each account's last change. It is not stored, so a restart forgets it. */
  readonly #averages = new Map<string, { average: Resources; atSteadyMs: number }>();

  find(name: string): Queue | undefined {
    return this.#queues.get(name);
  }

  all(): Iterable<Queue> {
    return this.#queues.values();
  }

  put(queue: Queue): void {
    this.#queues.set(queue.name, queue);
  }

  /** The default queue only loses its settings. */
  delete(name: string): void {
    if (name === DEFAULT_QUEUE) this.put(DEFAULT_QUEUE_SETTINGS);
    else this.#queues.delete(name);
  }

  usedBy(queue: string, pool?: string): Resources {
    return this.#used.of(queue, pool);
  }

  recentlyUsedBy(queue: string, pool: string, nowSteadyMs: number): Resources {
    const known = this.#averages.get(`${queue}/${pool}`);
    if (!known) return NO_RESOURCES;
    const kept = 0.5 ** (Math.max(0, nowSteadyMs - known.atSteadyMs) / HALF_LIFE_MS);
    const average = { ...this.#used.of(queue, pool) };
    for (const kind of RESOURCE_KINDS)
      average[kind] += kept * (known.average[kind] - average[kind]);
    return average;
  }

  charge(
    queue: string,
    amount: Pick<Allocation, "pool" | "resources">,
    sign: 1 | -1,
    atSteadyMs: number,
  ): void {
    const average = this.recentlyUsedBy(queue, amount.pool, atSteadyMs);
    this.#averages.set(`${queue}/${amount.pool}`, { average, atSteadyMs });
    this.#used.add(queue, amount, sign);
  }
}
