import { isDeepStrictEqual } from "node:util";
import { NO_TALLY, type Tally } from "../../core/model/trigger.ts";
import { Alarm, type Clock } from "../../core/platform/clock.ts";
import type { Journal } from "../store/journal.ts";
import { keys } from "../store/layout.ts";

/** A busy trigger would otherwise wear the card out, and fill the link. */
const SAVE_INTERVAL_MS = 300_000;
const TELL_INTERVAL_MS = { first: 500, later: 10_000 };

interface TriggerState {
  tally: Tally;
  /** The last that was dealt with, and of which schedule. */
  slot?: { atMs: number; schedule: string };
}

/** What each job's trigger has done on this node. It outlasts the job's restarts and versions. */
export class TriggerStates {
  /** Called when the orchestrator should hear of a change. */
  onNews = (): void => {};
  readonly #journal: Journal;
  readonly #clock: Clock;
  readonly #states: Map<string, TriggerState>;
  readonly #unsaved = new Set<string>();
  readonly #save: Alarm;
  readonly #tell: Alarm;
  #toldAtMs = Number.NEGATIVE_INFINITY;

  private constructor(journal: Journal, clock: Clock, states: Map<string, TriggerState>) {
    this.#journal = journal;
    this.#clock = clock;
    this.#states = states;
    this.#save = new Alarm(clock);
    this.#tell = new Alarm(clock);
  }

  static async open(journal: Journal, clock: Clock): Promise<TriggerStates> {
    const prefix = keys.trigger();
    const stored = await journal.store.list<TriggerState>({ prefix });
    return new TriggerStates(
      journal,
      clock,
      new Map(stored.map(({ key, value }) => [key.slice(prefix.length), value])),
    );
  }

  get tallies(): Record<string, Tally> | undefined {
    return this.#states.size > 0
      ? Object.fromEntries([...this.#states].map(([jobId, { tally }]) => [jobId, tally]))
      : undefined;
  }

  of(jobId: string): TriggerState {
    return this.#states.get(jobId) ?? { tally: NO_TALLY };
  }

  count(jobId: string, change: (tally: Tally) => Tally): void {
    const state = this.of(jobId);
    const tally = change(state.tally);
    if (tally.runs === state.tally.runs && isDeepStrictEqual(tally, state.tally)) return;
    this.#states.set(jobId, { ...state, tally });
    this.#unsaved.add(jobId);
    if (!this.#save.isSet) this.#save.set(SAVE_INTERVAL_MS, () => void this.save().catch(() => {}));
    if (this.#tell.isSet) return;
    const delayMs = Math.max(
      TELL_INTERVAL_MS.first,
      this.#toldAtMs + TELL_INTERVAL_MS.later - this.#clock.monotonicMs(),
    );
    this.#tell.set(delayMs, () => {
      this.#toldAtMs = this.#clock.monotonicMs();
      this.onNews();
    });
  }

  saveLastSlot(jobId: string, slot: TriggerState["slot"]): Promise<void> {
    this.#states.set(jobId, { ...this.of(jobId), slot });
    this.#unsaved.add(jobId);
    return this.save();
  }

  keepOnly(isWanted: (jobId: string) => boolean): void {
    const gone = [...this.#states.keys()].filter((jobId) => !isWanted(jobId));
    for (const jobId of gone) this.#states.delete(jobId);
    if (gone.length > 0) this.#journal.forget(gone.map((jobId) => keys.trigger(jobId)));
  }

  async save(): Promise<void> {
    this.#save.clear();
    const changes = [...this.#unsaved].map((jobId) => ({
      key: keys.trigger(jobId),
      value: this.#states.get(jobId),
    }));
    this.#unsaved.clear();
    if (changes.length > 0) await this.#journal.write(changes);
  }

  async close(): Promise<void> {
    this.#tell.clear();
    await this.save().catch(() => {});
  }
}
