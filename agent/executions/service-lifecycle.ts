import { backoffMs } from "../../core/base/backoff.ts";
import { FAILURE_TEXT_MAX, type Failure, RunError } from "../../core/base/failure.ts";
import { successorOf } from "../../core/model/derived-ids.ts";
import { isLongRunning } from "../../core/model/job-spec.ts";
import type { Endpoint } from "../../core/model/net/network.ts";
import type { Progress } from "../../core/model/report.ts";
import { canNeverWork, RESTART_DELAY_MS_MAX, STABLE_RUN_MS } from "../../core/model/restart.ts";
import { type Clock, sleep } from "../../core/platform/clock.ts";
import { abortable } from "../../core/platform/promises.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import { STOPPED } from "../engines/engine.ts";
import type { Outbox } from "../link/outbox.ts";
import type { RetainedInputs } from "../runs/retained-inputs.ts";
import type { TriggerHost } from "../runs/trigger-host.ts";
import type { Bid, ReserveResult } from "./bid.ts";
import type { ExecutionJournal, Update } from "./execution-journal.ts";
import { CANCELLED, type ExecutionStateMachine, TASK_ENDED } from "./execution-state.ts";
import { watchHealth } from "./health-check.ts";
import type { PendingRestartRecord } from "./records.ts";
import { TriggerHealth } from "./trigger-health.ts";

/** The first delay gives a connected orchestrator the time to decide instead. */
const RESTART_BACKOFF = { firstMs: 5000, maxMs: RESTART_DELAY_MS_MAX };
/** With more reports than this in the outbox, restarts wait for the link. That bounds the outbox. */
const BACKLOG_FOR_RESTARTS_MAX = 4000;

export interface ServiceContext {
  clock: Clock;
  outbox: Outbox;
  retained?: RetainedInputs;
  /** The executions of a service or a daemon that run on this node, or wait to restart. */
  copiesOf(jobId: string): ServiceLifecycle[];
  /** Adds the execution that restarts a service. The caller must commit the result. */
  addPendingRestart(record: PendingRestartRecord): Update[];
}

interface ExecutionParts {
  id: string;
  machine: ExecutionStateMachine;
  journal: ExecutionJournal;
  bid: Bid;
}

/** Watches the health of one run, from `onStart` until `close`. */
export interface HealthMonitor extends Pick<TriggerHost, "onRunStarted"> {
  onStart(): void;
  close(): void;
}

/** What a service or a daemon adds to an execution: take-over, local restart and health trial. */
export class ServiceLifecycle {
  readonly id: string;
  /** The execution has restarted a service, and the report of that is not yet in the outbox. */
  isReportingRestart = false;
  readonly #context: ServiceContext;
  readonly #machine: ExecutionStateMachine;
  readonly #journal: ExecutionJournal;
  readonly #bid: Bid;
  #streak = { crashes: 0, sinceMs: 0 };

  constructor({ id, machine, journal, bid }: ExecutionParts, context: ServiceContext) {
    this.id = id;
    this.#context = context;
    this.#machine = machine;
    this.#journal = journal;
    this.#bid = bid;
  }

  otherCopies({ execution }: Assignment): ServiceLifecycle[] {
    return this.#context.copiesOf(execution.jobId).filter((copy) => copy !== this);
  }

  /** Two copies of a service would contend for its ports, its devices and its files. */
  async awaitOtherCopies(assignment: Assignment): Promise<void> {
    for (let [other] = this.otherCopies(assignment); other; [other] = this.otherCopies(assignment))
      await this.#awaitEndOf(other);
  }

  async awaitWithdrawnCopies(assignment: Assignment): Promise<void> {
    for (const other of this.otherCopies(assignment))
      if (other.#journal.running?.isWithdrawn) await this.#awaitEndOf(other);
  }

  /** Stops the other copies and records the first run. Returns false if it was cancelled first. */
  async takeOver(assignment: Assignment): Promise<boolean> {
    const { retained } = this.#context;
    const { fallbackVersion } = assignment.update ?? {};
    // A version that is still on trial can't be a fallback, so its own fallback is passed on.
    const onTrial = this.otherCopies(assignment).find(
      (copy) =>
        fallbackVersion &&
        copy.#journal.running?.fallback?.execution.jobVersion === fallbackVersion,
    );
    const inherited = onTrial ? onTrial.#journal.running?.fallback : undefined;
    if (onTrial) await retained?.passFallback(onTrial.id, this.id);
    if (this.#machine.isIn(CANCELLED)) return false;
    const others = this.otherCopies(assignment);
    const old = others.find(
      (copy) => copy.#journal.assignment?.execution.jobVersion === fallbackVersion,
    );
    const fallback = old ? old.#journal.assignment : inherited;
    // One commit holds the stops and the start, so that one version runs after a power cut.
    const stops = others.map((copy) => copy.#replace());
    const record = { phase: "running", assignment, run: 1, fallback } as const;
    const started = this.#journal.reportStart(record, stops);
    const oldHasEnded = old && Promise.allSettled([started, old.#machine.until(TASK_ENDED)]);
    await Promise.all([started, old && retained?.keepAsFallback(old.id, this.id, oldHasEnded)]);
    await this.awaitOtherCopies(assignment).catch(() => {});
    return true;
  }

  /** Schedules a restart, if one is due. The result belongs in the commit that ends the run. */
  scheduleRestart(assignment: Assignment, failure: Failure | undefined): Update[] {
    const record = this.#journal.running;
    if (!record || record.isWithdrawn || !isLongRunning(assignment.spec)) return [];
    const { fallback } = record;
    if ((!fallback && canNeverWork(failure)) || failure?.code === "Preempted") return [];
    const next = fallback ? { ...fallback, update: undefined } : record.assignment;
    const { jobVersion } = next.execution;
    const { crashes, sinceMs } = this.#streak;
    const wasStable = this.#context.clock.monotonicMs() - sinceMs >= STABLE_RUN_MS;
    return this.#context.addPendingRestart({
      phase: "standby",
      assignment: { ...next, execution: { ...successorOf(assignment.execution), jobVersion } },
      previous: assignment.execution,
      crashes: wasStable || fallback ? 1 : crashes + 1,
    });
  }

  /** Tries to reserve capacity for a restart, with a growing delay before each attempt. */
  async awaitRestart({ assignment, crashes }: PendingRestartRecord): Promise<ReserveResult> {
    const { clock, outbox } = this.#context;
    for (let attempts = crashes; ; attempts++) {
      await sleep(clock, backoffMs(RESTART_BACKOFF, attempts), this.#machine.signalOf("task"));
      if (outbox.backlog.length > BACKLOG_FOR_RESTARTS_MAX) continue;
      const reserved = await this.#bid.renew(assignment);
      // An orchestrator that has left the restart to this node must learn of a refusal.
      if ("cost" in reserved || this.#bid.isAccepted) return reserved;
    }
  }

  /** Records the first run of a restart, and reports which execution it follows. */
  async reportRestart({ assignment, previous, crashes }: PendingRestartRecord): Promise<void> {
    this.#streak = { crashes, sinceMs: this.#context.clock.monotonicMs() };
    this.isReportingRestart = true;
    await this.#journal.reportStart({ phase: "running", assignment, run: 1 }, [
      { report: { ...previous, type: "restarted", asVersion: assignment.execution.jobVersion } },
    ]);
    this.isReportingRestart = false;
  }

  /** A run that a trigger fires has its daemon's task, but gets no monitor. */
  monitorHealth(
    assignment: Assignment,
    run: number,
    endpoints: () => Endpoint[],
  ): HealthMonitor | undefined {
    if (assignment.spec.Trigger) return this.#monitorTrigger(assignment, run);
    if (!isLongRunning(assignment.spec)) return undefined;
    const closing = new AbortController();
    return {
      onStart: () =>
        void watchHealth(assignment, {
          endpoints,
          clock: this.#context.clock,
          signal: closing.signal,
          onHealthy: () => this.#reportHealthy(assignment, { type: "healthy", run }),
        }).catch((error: unknown) => {
          if (!closing.signal.aborted) this.#machine.dispatch("abort", error);
        }),
      close: () => closing.abort(STOPPED),
    };
  }

  #monitorTrigger(assignment: Assignment, run: number): HealthMonitor {
    return new TriggerHealth(assignment, this.#context.clock, {
      onIdle: () => this.#journal.reportAsync(assignment, { type: "idle", run }),
      onHealthy: () => this.#reportHealthy(assignment, { type: "healthy", run, hasRun: true }),
      onTrialFailed: (failure) => this.#machine.dispatch("abort", RunError.from(failure)),
      onFailing: (text) =>
        this.#journal.reportAsync(assignment, {
          type: "failing",
          run,
          message: text.slice(0, FAILURE_TEXT_MAX),
        }),
    });
  }

  /** Ends the trial, so the node no longer goes back to the old version by itself. */
  #reportHealthy(assignment: Assignment, report: Extract<Progress, { type: "healthy" }>): void {
    if (this.#machine.state !== "running") return;
    const healthy = { ...assignment, update: undefined };
    this.#journal
      .report(assignment, report, { phase: "running", assignment: healthy, run: report.run })
      .then(() => this.#context.retained?.dropFallback(this.id))
      .catch((error: unknown) => this.#machine.dispatch("abort", error));
  }

  /** Stops this copy for a new version. The caller must commit the result. */
  #replace(): Update {
    const { record } = this.#journal;
    this.#machine.dispatch("replace");
    if (record?.phase === "running")
      return this.#journal.stage({ ...record, isWithdrawn: true, isReplaced: true });
    if (record?.phase !== "standby") return {};
    // The orchestrator may be counting on this restart.
    const refusal = { reason: "started another version instead", temporary: true };
    return {
      ...this.#journal.stage({ phase: "done" }),
      report: { ...record.assignment.execution, type: "declined", refusal },
    };
  }

  #awaitEndOf(other: ServiceLifecycle): Promise<void> {
    return abortable(other.#machine.until(TASK_ENDED), this.#machine.signalOf("task"));
  }
}
