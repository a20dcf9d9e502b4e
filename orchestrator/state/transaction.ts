import type { Moment, Plan, Trigger } from "../../core/model/evaluation.ts";
import type { Random } from "../../core/platform/ids.ts";
import type { Change, Store } from "../../core/platform/store.ts";
import { schedule } from "../scheduler/schedule.ts";
import { changesFor, keys, type Watermark } from "./layout.ts";
import type { LiveState } from "./live-state.ts";

/** The changes that share one commit. Each step sees what the steps before it did. */
export class Transaction {
  readonly state: LiveState;
  readonly now: () => Moment;
  readonly plans: Plan[] = [];
  readonly effects: (() => void)[] = [];
  readonly #store: Store;
  readonly #random: Random;
  readonly #pending = new Map<string, unknown>();

  constructor(state: LiveState, store: Store, random: Random, now: () => Moment) {
    this.state = state;
    this.now = now;
    this.#store = store;
    this.#random = random;
  }

  /** Asks the scheduler, and takes its plan into this commit. */
  evaluate(trigger: Trigger): Plan {
    const plan = schedule(this.state, { id: this.#random.uuid(), trigger }, this.now());
    this.state.apply(plan);
    for (const { key, value } of changesFor(plan)) this.put(key, value);
    this.plans.push(plan);
    return plan;
  }

  async get<T>(key: string): Promise<T | undefined> {
    return this.#pending.has(key) ? (this.#pending.get(key) as T) : this.#store.get<T>(key);
  }

  put(key: string, value: unknown): void {
    this.#pending.set(key, value);
  }

  /** Runs once the commit is on disk, while memory and store agree. */
  afterCommit(effect: () => void): void {
    this.effects.push(effect);
  }

  async commit(): Promise<void> {
    if (this.#pending.size === 0) return;
    const watermark: Watermark = { ...this.now(), sequence: this.state.sequence };
    this.put(keys.watermark, watermark);
    const changes = [...this.#pending].map(([key, value]): Change => ({ key, value }));
    await this.#store.commit(changes, { sync: true });
  }
}
