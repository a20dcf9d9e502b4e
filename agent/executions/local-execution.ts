import { FAILURE_TEXT_MAX, type Failure, failure, RunError } from "../../core/base/failure.ts";
import {
  type ExecutionRef,
  type Outcome,
  type Refusal,
  RUNS_MAX,
} from "../../core/model/execution.ts";
import { isLongRunning, runsAtMostOnce } from "../../core/model/job-spec.ts";
import type { Endpoint } from "../../core/model/net/network.ts";
import type { Progress } from "../../core/model/report.ts";
import { describeImage } from "../../core/model/task/image.ts";
import { abortable, deferred, whenAborted } from "../../core/platform/promises.ts";
import { type Assignment, taskOf } from "../../core/protocol/messages.ts";
import { STOPPED, SUSPENDED } from "../engines/engine.ts";
import type { Outbox } from "../link/outbox.ts";
import type { FinishedRun } from "../runs/finalize-run.ts";
import type { ResultPublisher } from "../runs/result-publisher.ts";
import type { RetainedInputs } from "../runs/retained-inputs.ts";
import type { TaskRunner } from "../runs/task-runner.ts";
import type { Journal } from "../store/journal.ts";
import { Bid, type BidContext, type Clearance } from "./bid.ts";
import { ExecutionJournal } from "./execution-journal.ts";
import { watchHealth } from "./health-check.ts";
import { LocalRestarts } from "./local-restarts.ts";
import type { ExecutionRecord, PendingRestartRecord, RunningRecord } from "./records.ts";
import { TriggerHealth } from "./trigger-health.ts";

const PREEMPTED = new RunError(
  "Preempted",
  "The task was preempted",
  "It runs again once there is room.",
);

export interface ExecutionContext extends BidContext {
  journal: Journal;
  outbox: Outbox;
  runner: TaskRunner;
  resultPublisher: ResultPublisher;
  standBy(record: PendingRestartRecord): void;
  /** Those that keep a service or a daemon up on this node, or stand by to. */
  copiesOf(jobId: string): LocalExecution[];
  retained?: RetainedInputs;
  fire(
    parent: Assignment,
    slotMs: number,
    signal: AbortSignal,
  ): Promise<Failure | undefined> | undefined;
}

/** One execution on this node, from its bid to its last report. */
export class LocalExecution {
  /** Its spool has files that a further run should take at once. */
  hasNextPart = false;
  readonly #id: string;
  readonly #context: ExecutionContext;
  readonly #journal: ExecutionJournal;
  readonly #restarts: LocalRestarts;
  readonly #bid: Bid;
  readonly #dropped = deferred();
  readonly #ended = deferred();
  readonly #running = new AbortController();
  readonly #packing = new AbortController();
  readonly #delivering = new AbortController();
  #status: "wanted" | "withdrawn" | "suspended" = "wanted";
  #isAccepted = false;
  #hasEnded = false;
  #isReplaced = false;
  #given: Assignment | undefined;
  /** The task has ended, and with that failure. */
  readonly #ran = deferred<Failure | undefined>();

  constructor(id: string, context: ExecutionContext) {
    this.#id = id;
    this.#context = context;
    this.#journal = new ExecutionJournal(id, context, ({ phase }) => {
      if (phase === "delivering") this.#ended.resolve();
    });
    this.#restarts = new LocalRestarts(context);
    this.#bid = new Bid(id, context, {
      report: (assignment, progress, record) => this.#journal.report(assignment, progress, record),
      write: (record) => this.#journal.write(record),
      inPlaceOf: (assignment) =>
        assignment.update ? this.#othersOf(assignment).map((copy) => copy.#id) : [],
      signal: this.#running.signal,
    });
  }

  get record(): ExecutionRecord | undefined {
    return this.#journal.record;
  }

  /** The versions that it runs, or may go back to. */
  get releases(): ExecutionRef[] {
    const { record } = this;
    if (record?.phase === "done") return [];
    const assignments = [
      this.#journal.assignment ?? this.#given,
      record?.phase === "running" ? record.fallback : undefined,
    ];
    return assignments.flatMap((each) => each?.execution ?? []);
  }

  /** One run of a trigger. No desired set lists it. */
  get isFiring(): boolean {
    return this.#given?.firing !== undefined;
  }

  get ran(): Promise<Failure | undefined> {
    return this.#ran.promise;
  }

  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  isCopyOf(jobId: string): boolean {
    const { record } = this;
    if (this.#hasEnded || (record?.phase !== "running" && record?.phase !== "standby"))
      return false;
    return isLongRunning(record.assignment.spec) && record.assignment.execution.jobId === jobId;
  }

  get isAnnouncing(): boolean {
    return this.#restarts.isAnnouncing;
  }

  /** The orchestrator wants it run. */
  accept(): void {
    this.#isAccepted = true;
    this.#bid.accept();
  }

  /** Someone has approved it through the orchestrator. */
  approve(): void {
    this.#bid.decide({ approves: true });
  }

  /** Its room is wanted for another. */
  evict(): void {
    const record = this.#journal.running;
    if (!record || !this.#context.runner.windsDown(taskOf(record.assignment))) return;
    // Or after a crash, the exit code with which it made room would pass for its result.
    if (!record.isPreempted) this.#journal.writeAsync({ ...record, isPreempted: true });
    this.#running.abort(PREEMPTED);
  }

  /** The orchestrator no longer lists it. */
  withdraw(): void {
    if (this.#status !== "wanted") return;
    this.#context.ledger.expectRelease(this.#id);
    // Synced, or after a power cut the node would start what it was told to stop.
    if (this.record?.phase === "running")
      this.#journal.writeAsync({ ...this.record, isWithdrawn: true });
    if (this.record?.phase === "standby") this.#journal.writeAsync({ phase: "done" });
    this.#packing.abort(STOPPED);
    this.#callOff("withdrawn");
  }

  /** The agent is shutting down. Its next start goes on from the record. */
  suspend(): void {
    this.#delivering.abort();
    this.#callOff("suspended");
  }

  /** Bids, runs and reports. Resolves once there is nothing left to remember. */
  begin(assignment: Assignment): Promise<void> {
    this.#given = assignment;
    return this.#live(async () => this.#start(assignment, await this.#bid.place(assignment)));
  }

  /** Runs at once, in the room that its trigger's execution holds. */
  beginFiring(
    assignment: Assignment,
    { parent, slotMs }: NonNullable<Assignment["firing"]>,
    signal: AbortSignal,
  ): Promise<void> {
    this.#given = assignment;
    whenAborted(signal, () => this.#running.abort(signal.reason));
    const announced = this.#context.outbox.add({ ...parent, type: "fired", slotMs });
    return this.#live(async () => void (await Promise.all([announced, this.#run(assignment, 1)])));
  }

  /** Goes on from what an earlier process wrote down. */
  resume(record: ExecutionRecord): Promise<void> {
    this.#journal.record = record;
    this.#given = this.#journal.assignment;
    return this.#live(async () => {
      if (record.phase === "held")
        await this.#start(record.assignment, await this.#bid.resume(record));
      if (record.phase === "standby") await this.#restart(record);
      if (record.phase === "delivering")
        await this.#deliver(record.assignment, record.run, record.sealed);
      if (record.phase !== "running") return;
      if (!record.isWithdrawn) await this.#runAgain(record.assignment, record.run);
      else if (this.#context.runner.adopts(this.#id)) await this.#finishStopping(record);
      else if (record.isReplaced)
        await this.#finish(record.assignment, record.run, { failure: STOPPED.failure });
    });
  }

  async #live(work: () => Promise<void>): Promise<void> {
    const { ledger, runner } = this.#context;
    try {
      await work();
    } catch (error) {
      if (error !== STOPPED && error !== SUSPENDED) throw error;
    } finally {
      ledger.release(this.#id);
      this.#hasEnded = true;
      this.#ran.resolve(undefined);
      this.#ended.resolve();
    }
    if (this.#status === "suspended" && this.record?.phase !== "done") return;
    await runner.cleanUp(this.#id);
    if (!this.isFiring) await this.#dropped.promise;
    if (this.#status === "withdrawn" || this.isFiring) this.#journal.forget();
  }

  async #start(assignment: Assignment, clearance: Clearance): Promise<void> {
    if (this.#isCalledOff) return;
    if ("refusal" in clearance) return this.#decline(assignment, clearance.refusal);
    if (assignment.update) return this.#takeOver(assignment);
    // Checked again after each wait, since another may have been waiting too.
    while (this.#othersOf(assignment).length > 0) await this.#awaitOtherCopies(assignment);
    if (!this.#isCalledOff) await this.#run(assignment, 1);
  }

  /** The old copy, here or on another node, runs on until the new one has all that it needs. */
  async #takeOver(assignment: Assignment): Promise<void> {
    const { runner, retained } = this.#context;
    const failure = await runner.prefetch(assignment, {
      ...this.#journal.reportersFor(assignment, 1),
      signal: this.#running.signal,
    });
    if (failure) return this.#finish(assignment, 1, { failure });
    const { fallbackVersion } = assignment.update ?? {};
    // A version that is still on trial is nothing to go back to, so its own fallback is passed on.
    const unproved = this.#othersOf(assignment).find(
      (copy) =>
        fallbackVersion &&
        copy.#journal.running?.fallback?.execution.jobVersion === fallbackVersion,
    );
    const inherited = unproved ? unproved.#journal.running?.fallback : undefined;
    if (unproved) await retained?.passFallback(unproved.#id, this.#id);
    if (this.#isCalledOff) return;
    const old = this.#othersOf(assignment).find(
      (copy) => copy.#journal.assignment?.execution.jobVersion === fallbackVersion,
    );
    const fallback = old ? old.#journal.assignment : inherited;
    // In one commit with its start, so that after a power cut one of the two runs.
    for (const copy of this.#othersOf(assignment)) copy.#giveWay();
    const started = this.#journal.reportStart({ phase: "running", assignment, run: 1, fallback });
    await Promise.all([
      started,
      old && retained?.keepAsFallback(old.#id, this.#id, Promise.allSettled([started, old.ended])),
    ]);
    await this.#awaitOtherCopies(assignment).catch(() => {});
    await this.#runToCompletion(assignment, 1);
  }

  /** It stays held until the orchestrator has heard, or its assignment would come again. */
  #giveWay(): void {
    this.#isReplaced = true;
    if (this.record?.phase === "running")
      this.#journal.writeAsync({ ...this.record, isWithdrawn: true, isReplaced: true });
    // The orchestrator may be counting on it.
    if (this.record?.phase === "standby")
      this.#decline(this.record.assignment, {
        reason: "started another version instead",
        temporary: true,
      }).catch(() => {});
    this.#running.abort(STOPPED);
  }

  #othersOf({ execution }: Assignment): LocalExecution[] {
    return this.#context.copiesOf(execution.jobId).filter((copy) => copy !== this);
  }

  /** Two copies of a service would contend for its ports, its devices and its files. */
  async #awaitOtherCopies(assignment: Assignment): Promise<void> {
    for (let [other] = this.#othersOf(assignment); other; [other] = this.#othersOf(assignment))
      await abortable(other.ended, this.#running.signal);
  }

  #decline(assignment: Assignment, refusal: Refusal): Promise<void> {
    return this.#journal.report(assignment, { type: "declined", refusal }, { phase: "done" });
  }

  async #restart(standby: PendingRestartRecord): Promise<void> {
    const { assignment } = standby;
    for await (const _ of this.#restarts.chances(standby, this.#running.signal)) {
      const clearance = await this.#bid.renew(assignment);
      if (this.#isCalledOff) return;
      if ("cost" in clearance) {
        await Promise.all([this.#restarts.announce(standby), this.#run(assignment, 1)]);
        return;
      }
      // The orchestrator has left the restart to this node, and must learn that it can't.
      if (this.#isAccepted) return this.#decline(assignment, clearance.refusal);
    }
  }

  /** Must be called in the same tick as the end is reported, so that the two share a commit. */
  #prepareSuccessor(assignment: Assignment, { failure }: Outcome): void {
    const { running } = this.#journal;
    const standby = running && this.#restarts.after(assignment, running, failure);
    if (standby) this.#context.standBy(standby);
  }

  async #runAgain(assignment: Assignment, run: number): Promise<void> {
    const giveUp = (obstacle: string): Promise<void> => {
      const message = `The agent restarted during run ${run}, and ${obstacle}`;
      const hint = "See why the agent stopped: a power cut, or the system out of memory.";
      return this.#finish(assignment, run, { failure: failure("Interrupted", message, hint) });
    };
    if (this.#journal.running?.isPreempted) this.evict();
    if (this.#context.runner.adopts(this.#id)) {
      await this.#bid.reclaim(assignment);
      this.#journal.reportAsync(assignment, {
        type: "notice",
        run,
        message: "Still running, after its agent's restart",
      });
      return this.#runToCompletion(assignment, run);
    }
    if (this.#running.signal.reason === PREEMPTED)
      return this.#finish(assignment, run, { failure: PREEMPTED.failure });
    if (runsAtMostOnce(assignment.spec)) return giveUp("this job runs at most once");
    if (assignment.spec.Gang) return giveUp("its RestartPolicy decides whether it runs again");
    if (run >= RUNS_MAX) return giveUp("that is as often as one node tries");
    for (const other of this.#othersOf(assignment))
      if (other.#journal.running?.isWithdrawn) await abortable(other.ended, this.#running.signal);
    const clearance = await this.#bid.renew(assignment);
    if (this.#isCalledOff) return;
    if ("refusal" in clearance) return giveUp(`the node now ${clearance.refusal.reason}`);
    return this.#run(assignment, run + 1);
  }

  /** The agent restarted during the task's grace period. The task keeps its resources until it has ended. */
  async #finishStopping({ assignment, run, isReplaced }: RunningRecord): Promise<void> {
    await this.#bid.reclaim(assignment);
    this.#context.ledger.expectRelease(this.#id);
    if (!isReplaced) this.#packing.abort(STOPPED);
    this.#running.abort(STOPPED);
    await this.#runToCompletion(assignment, run);
  }

  async #run(assignment: Assignment, run: number): Promise<void> {
    // On disk first: after a crash, this number is never used again.
    const fallback = this.#journal.running?.fallback;
    await this.#journal.reportStart({ phase: "running", assignment, run, fallback });
    await this.#runToCompletion(assignment, run);
  }

  async #runToCompletion(assignment: Assignment, run: number): Promise<void> {
    const { runner, ledger } = this.#context;
    const over = new AbortController();
    let endpoints: Endpoint[] = [];
    const triggerHealth = assignment.spec.Trigger && this.#triggerHealthFor(assignment, run);
    const finished = await runner.run(assignment, run, {
      ...this.#journal.reportersFor(assignment, run),
      signal: this.#running.signal,
      packing: this.#packing.signal,
      onStart: () =>
        triggerHealth
          ? triggerHealth.onArmed()
          : this.#watchHealth(assignment, run, () => endpoints, over.signal),
      onImage: (image) => {
        // A trigger's runs use the image that its own execution has reported.
        if (this.isFiring) return;
        const message = `Running from ${describeImage(image)}`;
        this.#journal.reportAsync(assignment, { type: "notice", run, message, image });
      },
      onRecovery: () => {
        if (this.record?.phase === "running")
          this.#journal.reportStart(this.record).catch(() => {});
      },
      triggerHost: {
        onRunStarted: triggerHealth && (() => triggerHealth.onRunStarted()),
        fireStored: (slotMs, signal) => this.#context.fire(assignment, slotMs, signal),
      },
      announce: (opened) => {
        endpoints = opened;
        this.#journal.reportAsync(assignment, { type: "listening", run, endpoints });
      },
    });
    over.abort(STOPPED);
    triggerHealth?.close();
    this.hasNextPart = finished.hasNextPart === true;
    // Until its files are stored and deleted, the next run would take them again.
    if (!finished.spent) this.#ran.resolve(finished.outcome.failure);
    ledger.release(this.#id);
    if (this.#status === "suspended" && finished.outcome.failure?.code === STOPPED.failure.code)
      return;

    if (finished.log || finished.archive || finished.tree) {
      this.#prepareSuccessor(assignment, finished.outcome);
      await this.#journal.report(
        assignment,
        { type: "publishing", run },
        { phase: "delivering", assignment, run, sealed: finished },
      );
    }
    await this.#deliver(assignment, run, finished);
  }

  #watchHealth(
    assignment: Assignment,
    run: number,
    endpoints: () => Endpoint[],
    over: AbortSignal,
  ): void {
    // Its gang waits to hear that it is past fetching.
    if (assignment.spec.Gang) this.#journal.reportAsync(assignment, { type: "healthy", run });
    // One run of a trigger has its daemon's task, but is not checked.
    if (!isLongRunning(assignment.spec)) return;
    watchHealth(assignment, {
      endpoints,
      clock: this.#context.clock,
      signal: over,
      onHealthy: () => this.#reportHealthy(assignment, { type: "healthy", run }),
    }).catch((error: unknown) => {
      if (!over.aborted) this.#running.abort(error);
    });
  }

  #triggerHealthFor(assignment: Assignment, run: number): TriggerHealth {
    return new TriggerHealth(assignment, this.#context.clock, {
      onIdle: () => this.#journal.reportAsync(assignment, { type: "idle", run }),
      onHealthy: () => this.#reportHealthy(assignment, { type: "healthy", run, hasRun: true }),
      onTrialFailed: (failure) => this.#running.abort(RunError.from(failure)),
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
    if (this.#running.signal.aborted) return;
    const proved = { ...assignment, update: undefined };
    this.#journal
      .report(assignment, report, { phase: "running", assignment: proved, run: report.run })
      .then(() => this.#context.retained?.dropFallback(this.#id))
      .catch((error: unknown) => this.#running.abort(error));
  }

  async #deliver(assignment: Assignment, run: number, finished: FinishedRun): Promise<void> {
    const outcome = await this.#context.resultPublisher.deliver(assignment, run, finished, {
      signal: this.#delivering.signal,
      ...this.#journal.reportersFor(assignment, run),
    });
    this.#ran.resolve(outcome?.failure);
    if (outcome) await this.#finish(assignment, run, outcome);
  }

  #finish(assignment: Assignment, run: number, outcome: Outcome): Promise<void> {
    this.#prepareSuccessor(assignment, outcome);
    return this.#journal.report(assignment, { type: "finished", run, outcome }, { phase: "done" });
  }

  get #isCalledOff(): boolean {
    return this.#status !== "wanted" || this.#isReplaced;
  }

  #callOff(status: "withdrawn" | "suspended"): void {
    this.#status = status;
    this.#running.abort(status === "suspended" ? SUSPENDED : STOPPED);
    this.#dropped.resolve();
  }
}
