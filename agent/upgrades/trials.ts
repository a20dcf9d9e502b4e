import { formatDuration } from "../../core/base/duration.ts";
import type { Order, OrderProgress, Settings } from "../../core/model/upgrade.ts";
import { sleep, withDeadline } from "../../core/platform/clock.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { deferred } from "../../core/platform/promises.ts";
import { retry } from "../../core/platform/retry.ts";
import { readRecord, repairRecord, type UpgradeRecord, writeRecord } from "./record.ts";
import { Slots } from "./slots.ts";

/** The launcher waits this much longer than the agent, so that the agent can report the fault. */
const LAUNCHER_GRACE = { ratio: 0.25, msMin: 5000 };
const RECHECK_MS = 2000;
const KILLED = 137;
const INSTALLED = "installed";
const WRITE_BACKOFF = { firstMs: 200, maxMs: 30_000 };

export interface TrialOptions extends Platform {
  directory: string;
  /** The slot that the launcher started this process from. It is absent without a launcher. */
  slot?: string;
}

/** Both kinds close the agent. With `process`, the launcher starts a new process. */
export type Restart = "in-place" | "process";

/**
 * Tries a change once, and keeps it only if the changed agent reaches the orchestrator. Keeping it
 * is one rename or one durable write, so an earlier power cut leaves the device as it was.
 */
export class Trials {
  readonly slots: Slots;
  isRestarting = false;
  readonly #options: TrialOptions;
  #record: UpgradeRecord;
  #settingsOnTrial: Settings | undefined;
  #restart = deferred<Restart>();

  private constructor(options: TrialOptions, record: UpgradeRecord) {
    this.#options = options;
    this.#record = record;
    this.slots = new Slots(options.directory);
  }

  /** Opening writes nothing, because another agent may hold the directory. */
  static async open(options: TrialOptions): Promise<Trials> {
    return new Trials(options, await readRecord(options.directory));
  }

  get hasLauncher(): boolean {
    return this.#options.slot !== undefined;
  }

  /** The settings to run with. They override the operator's own. */
  get settings(): Settings {
    return this.#settingsOnTrial ?? this.#record.settings;
  }

  get isUnderWay(): boolean {
    const { trial } = this.#record;
    if (trial?.slot === undefined) return this.#settingsOnTrial !== undefined;
    return trial.slot === this.#options.slot;
  }

  /** Whether the trial is of another version, rather than of other settings. */
  get isVersionTrial(): boolean {
    return this.#record.trial?.slot !== undefined;
  }

  /** Whether another version may have written to the store since this one last ran. */
  get mayHaveRolledBack(): boolean {
    if (this.#options.slot === INSTALLED) return true;
    return this.#record.trial ? !this.isUnderWay : this.#record.verdict?.stage === "failed";
  }

  /** Whether the launcher has skipped the current version and started the installed one. */
  async hasFallenBack(): Promise<boolean> {
    return this.#options.slot === INSTALLED && (await this.slots.current()) !== undefined;
  }

  get progress(): OrderProgress | undefined {
    const { trial, verdict } = this.#record;
    return trial ? { id: trial.id, stage: "trying" } : verdict;
  }

  async nextRestart(): Promise<Restart> {
    const restart = await this.#restart.promise;
    this.#restart = deferred();
    return restart;
  }

  /** For a bundle, the slot that is named after the order must have been filled. */
  async begin({ id, change, healthyAfterMs, deadlineMs }: Order): Promise<void> {
    const slot = "bundle" in change ? id : undefined;
    const record = { ...this.#record, trial: { id, slot, healthyAfterMs, deadlineMs } };
    await writeRecord(this.#options.directory, record);
    if ("settings" in change) {
      const merged = Object.entries({ ...record.settings, ...change.settings });
      this.#settingsOnTrial = Object.fromEntries(merged.filter(([, values]) => values.length > 0));
    } else {
      const graceMs = Math.max(deadlineMs * LAUNCHER_GRACE.ratio, LAUNCHER_GRACE.msMin);
      await this.slots.requestTrial(id, healthyAfterMs + deadlineMs + graceMs);
    }
    this.#record = record;
    this.#requestRestart(slot ? "process" : "in-place");
  }

  /** Records the outcome of an interrupted trial. Call it once the agent has locked its directory. */
  async recover(): Promise<void> {
    this.isRestarting = false;
    await repairRecord(this.#options.directory, this.#options.logger);
    const { trial } = this.#record;
    if (await this.#hasPassed()) await this.#conclude("done");
    else if (trial && !this.isUnderWay) {
      const status = trial.slot === undefined ? undefined : await this.slots.exitStatus();
      await this.#conclude("failed", `went back, since ${describeEnd(status)}`);
    }
    await this.tidy({ keepsDownloads: !trial });
  }

  /** Errors are ignored, because a later call deletes what this one could not. */
  async tidy(options?: { keepsDownloads: boolean }): Promise<void> {
    if (!this.isRestarting) await this.slots.tidy(this.#options.slot, options).catch(() => {});
  }

  /** Passes or rolls back the trial. `whyUnhealthy` returns a phrase to follow "it". @throws on abort. */
  async checkHealth(
    whyUnhealthy: (signal: AbortSignal) => Promise<string | undefined>,
    signal: AbortSignal,
  ): Promise<void> {
    const { clock } = this.#options;
    const { trial } = this.#record;
    if (!trial || !this.isUnderWay) return;
    await sleep(clock, trial.healthyAfterMs, signal);
    let problem: string | undefined = "got no answer";
    await withDeadline(clock, { afterMs: trial.deadlineMs, signal }, async (deadline) => {
      for (problem = await whyUnhealthy(deadline); problem; problem = await whyUnhealthy(deadline))
        await sleep(clock, RECHECK_MS, deadline);
    }).catch(() => signal.throwIfAborted());
    if (problem) {
      await this.rollBack(
        `after ${formatDuration(trial.healthyAfterMs + trial.deadlineMs)} it ${problem}`,
      );
      return;
    }
    // Once the link is renamed the trial has passed, so the record's write is retried.
    await retry(
      this.#options,
      { backoff: WRITE_BACKOFF, signal, shouldRetry: () => this.#hasPassed() },
      async () => {
        if (trial.slot !== undefined && !(await this.#hasPassed())) await this.slots.passTrial();
        await this.#conclude("done", undefined, this.settings);
      },
    );
    await this.tidy();
  }

  /** Rolls back the trial. This works even if nothing can be written. */
  async rollBack(why: string): Promise<void> {
    const restart = this.isVersionTrial ? "process" : "in-place";
    await this.#conclude("failed", `went back, since ${why}`).catch(() => {});
    this.#requestRestart(restart);
  }

  /** Whether the version on trial has become the current one, whatever the record says. */
  async #hasPassed(): Promise<boolean> {
    const slot = this.#record.trial?.slot;
    return slot !== undefined && slot === (await this.slots.current());
  }

  #requestRestart(restart: Restart): void {
    this.isRestarting = true;
    this.#restart.resolve(restart);
  }

  async #conclude(
    stage: "done" | "failed",
    reason?: string,
    settings = this.#record.settings,
  ): Promise<void> {
    const { directory, logger } = this.#options;
    const verdict = { id: this.#record.trial?.id ?? "", stage, reason };
    // The spread keeps any fields that only the other version knows.
    const record = { ...this.#record, trial: undefined, settings, verdict };
    const apply = (): void => {
      this.#record = record;
      this.#settingsOnTrial = undefined;
    };
    // A failure applies even if the write fails. A success is reported only once it is written.
    if (stage === "failed") apply();
    await writeRecord(directory, record);
    apply();
    if (stage === "done") logger.info({}, "The upgrade has passed its trial");
    else logger.error({ reason }, "The upgrade has failed");
  }
}

function describeEnd(status: number | undefined): string {
  if (status === undefined) return "it lost power or was restarted during the trial";
  return status === KILLED
    ? "the new version hung, or was killed"
    : `the new version ended with status ${status}`;
}
