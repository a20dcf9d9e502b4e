import { isDeepStrictEqual } from "node:util";
import { FAILURE_TEXT_MAX } from "../../core/base/failure.ts";
import {
  NO_TRIGGER_STATS,
  STATS_INTERVAL_MS,
  type TriggerStats,
} from "../../core/model/trigger.ts";
import { Alarm, type Clock } from "../../core/platform/clock.ts";
import type { Journal } from "../store/journal.ts";
import { keys } from "../store/layout.ts";
import type { Counter } from "../streams/counter.ts";

/** Saves are batched, since a busy trigger would wear out the SD card and fill the link. */
const SAVE_INTERVAL_MS = { first: 500, later: STATS_INTERVAL_MS };

interface TriggerState {
  tally: TriggerStats;
  /** The last scheduled time that was handled, and the schedule that it belongs to. */
  slot?: { atMs: number; schedule: string };
}

/** What each job's trigger has done on this node. This survives restarts and new versions. */
export class TriggerStates {
  /** Called when a change should be reported to the orchestrator. */
  onChange = (): void => {};
  readonly #journal: Journal;
  readonly #clock: Clock;
  readonly #states = new Map<string, TriggerState>();
  /** The stats that are on disk. Only their counters are reported, so that none goes backwards. */
  readonly #saved = new Map<string, TriggerStats>();
  readonly #unsaved = new Set<string>();
  /** The reasons for waiting, by job and then by the part of its trigger that waits. */
  readonly #waits = new Map<string, Map<string, string>>();
  readonly #save: Alarm;
  #savedAtMs = Number.NEGATIVE_INFINITY;

  private constructor(journal: Journal, clock: Clock) {
    this.#journal = journal;
    this.#clock = clock;
    this.#save = new Alarm(clock);
  }

  static async open(journal: Journal, clock: Clock): Promise<TriggerStates> {
    const states = new TriggerStates(journal, clock);
    const prefix = keys.trigger();
    for (const { key, value } of await journal.store.list<TriggerState>({ prefix })) {
      states.#states.set(key.slice(prefix.length), value);
      states.#saved.set(key.slice(prefix.length), value.tally);
    }
    return states;
  }

  get jobIds(): string[] {
    return [...this.#states.keys()];
  }

  get tallies(): Record<string, TriggerStats> | undefined {
    // A job that returns gets its counters back from its queue, and zeros must not be reported before.
    const isKnown = ([jobId]: [string, unknown]): boolean =>
      this.#saved.has(jobId) || this.of(jobId).tally === NO_TRIGGER_STATS;
    const reported = [...this.#states]
      .filter(isKnown)
      .map(([jobId, { tally }]): [string, TriggerStats] => {
        const { runs, failed, dropped } = this.#saved.get(jobId) ?? NO_TRIGGER_STATS;
        const waitsBecause = joined([...(this.#waits.get(jobId)?.values() ?? [])]);
        return [jobId, { ...tally, runs, failed, dropped, waitsBecause }];
      });
    return reported.length > 0 ? Object.fromEntries(reported) : undefined;
  }

  of(jobId: string): TriggerState {
    return this.#states.get(jobId) ?? { tally: NO_TRIGGER_STATS };
  }

  counterOf(jobId: string): Counter {
    return {
      stats: () => this.of(jobId).tally,
      count: (change) => this.#count(jobId, change),
      wait: (part, reason) => this.#wait(jobId, part, reason),
    };
  }

  saveLastScheduled(jobId: string, slot: TriggerState["slot"]): Promise<void> {
    this.#states.set(jobId, { ...this.of(jobId), slot });
    this.#unsaved.add(jobId);
    return this.#saveAll();
  }

  forget(jobId: string): void {
    for (const each of [this.#states, this.#saved, this.#unsaved, this.#waits]) each.delete(jobId);
    this.#journal.forget([keys.trigger(jobId)]);
  }

  async close(): Promise<void> {
    this.#save.clear();
    await this.#saveAll().catch(() => {});
  }

  #count(jobId: string, change: (tally: TriggerStats) => TriggerStats): void {
    const state = this.of(jobId);
    const tally = change(state.tally);
    const hasCounted = tally.runs !== state.tally.runs || tally.dropped !== state.tally.dropped;
    if (!hasCounted && isDeepStrictEqual(tally, state.tally)) return;
    this.#states.set(jobId, { ...state, tally });
    this.#unsaved.add(jobId);
    this.#reportSoon();
  }

  #wait(jobId: string, part: string, reason: string | undefined): void {
    const waits = this.#waits.get(jobId) ?? new Map<string, string>();
    if (waits.get(part) === reason) return;
    if (reason === undefined) waits.delete(part);
    else waits.set(part, reason);
    this.#waits.set(jobId, waits);
    this.#states.set(jobId, this.of(jobId));
    this.#reportSoon();
  }

  #reportSoon(): void {
    if (this.#save.isSet) return;
    const dueMs = this.#savedAtMs + SAVE_INTERVAL_MS.later - this.#clock.monotonicMs();
    this.#save.set(Math.max(SAVE_INTERVAL_MS.first, dueMs), () => {
      this.#savedAtMs = this.#clock.monotonicMs();
      // The write fails only at shutdown.
      this.#saveAll().then(this.onChange, () => {});
    });
  }

  async #saveAll(): Promise<void> {
    const states = [...this.#unsaved].map((jobId) => ({ jobId, state: this.of(jobId) }));
    this.#unsaved.clear();
    if (states.length === 0) return;
    await this.#journal.write(
      states.map(({ jobId, state }) => ({ key: keys.trigger(jobId), value: state })),
    );
    for (const { jobId, state } of states)
      if (this.#states.has(jobId)) this.#saved.set(jobId, state.tally);
  }
}

/** Every reason is given, since one wait often causes another, as an outage causes a full queue. */
function joined(reasons: string[]): string | undefined {
  const text = [...new Set(reasons)].reduce(
    (all, reason) => (all ? `${all.replace(/\.$/, "")}. Also, ${reason}` : reason),
    "",
  );
  return text.slice(0, FAILURE_TEXT_MAX) || undefined;
}
