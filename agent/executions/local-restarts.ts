import { backoffMs } from "../../core/base/backoff.ts";
import type { Failure } from "../../core/base/failure.ts";
import { successorOf } from "../../core/model/derived-ids.ts";
import { isLongRunning } from "../../core/model/job-spec.ts";
import { canNeverWork, RESTART_DELAY_MS_MAX, STABLE_RUN_MS } from "../../core/model/restart.ts";
import { type Clock, sleep } from "../../core/platform/clock.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import type { Outbox } from "../link/outbox.ts";
import type { PendingRestartRecord, RunningRecord } from "./records.ts";

/** The first wait gives an orchestrator that is in reach the time to decide instead. */
const RESTART_BACKOFF = { firstMs: 5000, maxMs: RESTART_DELAY_MS_MAX };
/** Past this a service that keeps ending waits for the link, or its reports would have no bound. */
const BACKLOG_FOR_RESTARTS_MAX = 4000;

/** How a node restarts a service by itself: when, and as which version. */
export class LocalRestarts {
  /** It has started as a successor, and the report of that is on its way into the outbox. */
  isAnnouncing = false;
  readonly #clock: Clock;
  readonly #outbox: Outbox;
  #streak = { crashes: 0, sinceMs: 0 };

  constructor({ clock, outbox }: { clock: Clock; outbox: Outbox }) {
    this.#clock = clock;
    this.#outbox = outbox;
  }

  /** What is to follow a run that has ended, if anything is. */
  after(
    assignment: Assignment,
    record: RunningRecord,
    failure: Failure | undefined,
  ): PendingRestartRecord | undefined {
    const { fallback, isWithdrawn } = record;
    if (isWithdrawn || !isLongRunning(assignment.spec)) return undefined;
    if ((!fallback && canNeverWork(failure)) || failure?.code === "Preempted") return undefined;
    const next = fallback ? { ...fallback, update: undefined } : record.assignment;
    const execution = {
      ...successorOf(assignment.execution),
      jobVersion: next.execution.jobVersion,
    };
    const { crashes, sinceMs } = this.#streak;
    const wasStable = this.#clock.monotonicMs() - sinceMs >= STABLE_RUN_MS;
    return {
      phase: "standby",
      assignment: { ...next, execution },
      previous: assignment.execution,
      crashes: wasStable || fallback ? 1 : crashes + 1,
    };
  }

  /** Yields each time that a successor may try to start, ever more rarely. */
  async *chances({ crashes }: PendingRestartRecord, signal: AbortSignal): AsyncGenerator<void> {
    for (let waits = crashes; ; waits++) {
      await sleep(this.#clock, backoffMs(RESTART_BACKOFF, waits), signal);
      if (this.#outbox.backlog.length <= BACKLOG_FOR_RESTARTS_MAX) yield;
    }
  }

  async announce({ assignment, previous, crashes }: PendingRestartRecord): Promise<void> {
    this.#streak = { crashes, sinceMs: this.#clock.monotonicMs() };
    this.isAnnouncing = true;
    await this.#outbox.add({
      ...previous,
      type: "restarted",
      asVersion: assignment.execution.jobVersion,
    });
    this.isAnnouncing = false;
  }
}
