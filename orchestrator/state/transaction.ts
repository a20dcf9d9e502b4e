import type { Queue } from "../../core/model/queue.ts";
import type { Random } from "../../core/platform/ids.ts";
import type { Change, Entry, Store } from "../../core/platform/store.ts";
import { Draft } from "../scheduler/plan/draft.ts";
import type { Cause, Evaluation, Moment, Plan } from "../scheduler/plan/evaluation.ts";
import { schedule } from "../scheduler/schedule.ts";
import { keys, type Watermark } from "./layout.ts";
import type { LiveState } from "./live-state.ts";
import { changesFor } from "./plan-changes.ts";

/** The changes that share one commit. Each step sees what the steps before it did. */
export class Transaction {
  readonly state: LiveState;
  readonly now: () => Moment;
  readonly decisions: { evaluation: Evaluation; plan: Plan }[] = [];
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

  /** Runs the scheduler, and adds its plan to this commit. */
  evaluate(cause: Cause, by?: string): Plan {
    const evaluation = { id: this.#random.uuid(), cause, by };
    const plan = schedule(this.state, evaluation, this.now());
    this.#apply(plan);
    this.decisions.push({ evaluation, plan });
    return plan;
  }

  /** Sets or deletes a queue in one plan, and then schedules under the new settings in a second. */
  changeQueue(name: string, queue: Queue | undefined, by: string): void {
    const draft = new Draft(this.state, "", this.now());
    draft.putQueue(name, queue);
    this.#apply(draft.toPlan());
    this.evaluate({ type: "queues-changed" }, by);
  }

  #apply(plan: Plan): void {
    this.state.apply(plan);
    this.putAll(changesFor(plan, this.now().steadyMs));
  }

  async get<T>(key: string): Promise<T | undefined> {
    return this.#pending.has(key) ? (this.#pending.get(key) as T) : this.#store.get<T>(key);
  }

  /** Everything under a prefix, in no particular order. */
  async list<T>(prefix: string): Promise<Entry<T>[]> {
    const stored = await this.#store.list<T>({ prefix });
    const pending = [...this.#pending]
      .filter(([key, value]) => key.startsWith(prefix) && value !== undefined)
      .map(([key, value]) => ({ key, value: value as T }));
    return [...stored.filter(({ key }) => !this.#pending.has(key)), ...pending];
  }

  put(key: string, value: unknown): void {
    this.#pending.set(key, value);
  }

  putAll(changes: Change[]): void {
    for (const { key, value } of changes) this.put(key, value);
  }

  deleteAll(stale: string[]): void {
    for (const key of stale) this.put(key, undefined);
  }

  /** Runs once the commit is on disk, while memory and store agree. */
  afterCommit(effect: () => void): void {
    this.effects.push(effect);
  }

  async commit(): Promise<void> {
    if (this.#pending.size === 0) return;
    const { sequence, endedCount } = this.state;
    const commits = ++this.state.commits;
    const watermark: Watermark = { ...this.now(), sequence, endedCount, commits };
    this.put(keys.commit(commits - 1), undefined);
    this.put(keys.commit(commits), true);
    this.put(keys.watermark, watermark);
    const changes = [...this.#pending].map(([key, value]): Change => ({ key, value }));
    await this.#store.commit(changes, { sync: true });
  }
}
