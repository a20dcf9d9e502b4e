import { formatDuration } from "../../core/base/duration.ts";
import { countsAgainstVersion, type Failure, failure } from "../../core/base/failure.ts";
import { FAILED_RUNS_MAX, healthyAfterMs, hungAfterMs } from "../../core/model/rollout.ts";
import { isCron } from "../../core/model/trigger.ts";
import { Alarm, type Clock } from "../../core/platform/clock.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import type { RunReport } from "../runs/trigger-host.ts";

export interface TriggerHealthListener {
  /** The version on trial has been active for `HealthyAfter`, and its trigger has not fired. */
  onIdle(): void;
  /** The version on trial has been active for `HealthyAfter`, and a run has succeeded. */
  onHealthy(): void;
  /** A run of the version on trial has failed or hangs. */
  onTrialFailed(failure: Failure): void;
  /** Outside a trial, runs keep failing or one hangs. This is called at most once. */
  onFailing(message: string): void;
}

interface Run {
  startedMs: number;
}

/** Tracks the health of a triggered job's version, from how its runs end on this node. */
export class TriggerHealth {
  readonly #clock: Clock;
  readonly #listener: TriggerHealthListener;
  readonly #healthyAfterMs: number;
  readonly #hungAfterMs: number;
  /** The trigger stops a run to start the next, and the end of such a run is not reported. */
  readonly #replacesRuns: boolean;
  /** False for a cron run that is never replaced. It has a time limit, and its upload may take long. */
  readonly #checksForHangs: boolean;
  readonly #healthyAlarm: Alarm;
  readonly #hangAlarm: Alarm;
  /** The runs that are under way, oldest first. */
  readonly #runs = new Set<Run>();
  /** The runs that can still hang. The others only wait for the broker to take their output. */
  readonly #running = new Set<Run>();
  /** The runs that were under way when `HealthyAfter` passed. Absent until then. */
  #undecided: Set<Run> | undefined;
  readonly #canFail: boolean;
  #isOnTrial: boolean;
  #isClosed = false;
  #hasSucceeded = false;
  #isIdle = false;
  #failuresInARow = 0;

  constructor({ spec, update }: Assignment, clock: Clock, listener: TriggerHealthListener) {
    this.#clock = clock;
    this.#listener = listener;
    this.#healthyAfterMs = healthyAfterMs(spec);
    this.#hungAfterMs = hungAfterMs(spec);
    this.#replacesRuns = isCron(spec.Trigger) && spec.Trigger.Overlap === "Replace";
    this.#checksForHangs = !isCron(spec.Trigger) || this.#replacesRuns;
    this.#healthyAlarm = new Alarm(clock);
    this.#hangAlarm = new Alarm(clock);
    this.#isOnTrial = update !== undefined;
    this.#canFail = !update?.isFinal;
  }

  onStart(): void {
    if (!this.#isOnTrial) return;
    this.#healthyAlarm.set(this.#healthyAfterMs, () => {
      this.#undecided = new Set(this.#runs);
      this.#reportProgress();
    });
  }

  /** Returns a function that must be called when the run ends by itself. */
  onRunStarted(): (end: RunReport) => void {
    const run = { startedMs: this.#clock.monotonicMs() };
    if (!this.#isClosed) for (const runs of [this.#runs, this.#running]) runs.add(run);
    if (this.#checksForHangs && !this.#hangAlarm.isSet) this.#checkForHang();
    return (end) => {
      for (const ended of this.#replacesRuns ? [...this.#running] : [run])
        this.#running.delete(ended);
      if (end !== "unsent") this.#onRunEnded(run, end);
    };
  }

  close(): void {
    this.#isClosed = true;
    this.#runs.clear();
    this.#running.clear();
    this.#healthyAlarm.clear();
    this.#hangAlarm.clear();
  }

  #onRunEnded(run: Run, failure: Failure | undefined): void {
    if (this.#isClosed) return;
    for (const ended of this.#replacesRuns ? [...this.#runs] : [run]) {
      this.#runs.delete(ended);
      this.#undecided?.delete(ended);
    }
    if (failure && !countsAgainstVersion(failure)) {
      this.#reportProgress();
      return;
    }
    this.#failuresInARow = failure ? this.#failuresInARow + 1 : 0;
    if (!failure) {
      this.#hasSucceeded = true;
      this.#reportProgress();
    } else if (this.#isOnTrial) this.#fail(failure);
    else if (this.#failuresInARow >= FAILED_RUNS_MAX)
      this.#fail({
        ...failure,
        message: `${FAILED_RUNS_MAX} runs in a row failed: ${failure.message}`,
      });
  }

  #reportProgress(): void {
    if (this.#undecided?.size !== 0) return;
    if (!this.#hasSucceeded && !this.#isIdle) {
      this.#isIdle = true;
      this.#listener.onIdle();
    } else if (this.#hasSucceeded && this.#isOnTrial) {
      this.#isOnTrial = false;
      this.#listener.onHealthy();
    }
  }

  /** One timer serves all runs, since a busy topic starts thousands each second. */
  #checkForHang(): void {
    const [oldest] = this.#running;
    if (!oldest) return;
    const leftMs = oldest.startedMs + this.#hungAfterMs - this.#clock.monotonicMs();
    if (leftMs > 0) this.#hangAlarm.set(leftMs, () => this.#checkForHang());
    else
      this.#fail(
        failure(
          "Unhealthy",
          `A run did not end within ${formatDuration(this.#hungAfterMs)}`,
          "If runs need longer, set Timeouts.ExecutionTimeout.",
        ),
      );
  }

  #fail(failure: Failure): void {
    if (!this.#canFail) return;
    this.close();
    if (this.#isOnTrial) this.#listener.onTrialFailed(failure);
    else this.#listener.onFailing(failure.message);
  }
}
