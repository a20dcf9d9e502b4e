import { type Failure, failure, RunError } from "../../core/base/failure.ts";
import {
  type ExecutionRef,
  type Outcome,
  type Refusal,
  RUNS_MAX,
} from "../../core/model/execution.ts";
import { traitsOf } from "../../core/model/job-kinds.ts";
import { isLongRunning, runsAtMostOnce } from "../../core/model/job-spec.ts";
import type { Endpoint } from "../../core/model/net/network.ts";
import { describeImage, type UsedImage } from "../../core/model/task/image.ts";
import { deferred, whenAborted } from "../../core/platform/promises.ts";
import { type Assignment, taskOf } from "../../core/protocol/messages.ts";
import { STOPPED, SUSPENDED } from "../engines/engine.ts";
import type { FinishedRun } from "../runs/finalize-run.ts";
import type { ResultPublisher } from "../runs/result-publisher.ts";
import type { TaskRunner } from "../runs/task-runner.ts";
import type { Journal } from "../store/journal.ts";
import { Bid, type BidContext, type ReserveResult } from "./bid.ts";
import { ExecutionJournal, type Update } from "./execution-journal.ts";
import {
  CANCELLED,
  type ExecutionState,
  ExecutionStateMachine,
  TASK_ENDED,
} from "./execution-state.ts";
import {
  type ExecutionRecord,
  isWaitingUpdate,
  type PendingRestartRecord,
  type RunningRecord,
} from "./records.ts";
import { type ServiceContext, ServiceLifecycle } from "./service-lifecycle.ts";
import { WaitingUpdate, type WindowContext } from "./waiting-update.ts";

const PREEMPTED = new RunError(
  "Preempted",
  "The task was preempted",
  "It runs again once there is free capacity.",
);

const STATE_OF_PHASE: Record<ExecutionRecord["phase"], ExecutionState> = {
  held: "preparing",
  standby: "pendingRestart",
  running: "running",
  delivering: "publishing",
  done: "finished",
};

export interface ExecutionContext extends BidContext, ServiceContext, WindowContext {
  journal: Journal;
  runner: TaskRunner;
  resultPublisher: ResultPublisher;
  fire(
    parent: Assignment,
    scheduledMs: number,
    signal: AbortSignal,
  ): Promise<Failure | undefined> | undefined;
}

/** What a trigger needs to know of a run that it has fired. */
export interface RunResult {
  failure?: Failure;
  /** The task's spool has files that a further run should take at once. */
  hasNextPart?: boolean;
}

/** One execution on this node, from its bid to its last report. */
export class LocalExecution {
  readonly service: ServiceLifecycle;
  readonly bid: Bid;
  readonly #id: string;
  readonly #context: ExecutionContext;
  readonly #machine: ExecutionStateMachine;
  readonly #journal: ExecutionJournal;
  readonly #result = deferred<RunResult>();
  #assignment: Assignment | undefined;
  #waitingUpdate: WaitingUpdate | undefined;

  /** `record` is for an execution that will `resume`. */
  constructor(id: string, context: ExecutionContext, record?: ExecutionRecord) {
    const machine = new ExecutionStateMachine(record ? STATE_OF_PHASE[record.phase] : "preparing");
    const journal = new ExecutionJournal(id, context, machine, record);
    const bid = new Bid(id, context, {
      journal,
      inPlaceOf: (assignment) =>
        assignment.update ? this.service.otherCopies(assignment).map((copy) => copy.id) : [],
      signal: machine.signalOf("task"),
    });
    this.service = new ServiceLifecycle({ id, machine, journal, bid }, context);
    this.#id = id;
    this.#context = context;
    this.#machine = machine;
    this.#journal = journal;
    this.bid = bid;
    this.#assignment = journal.assignment;
  }

  get record(): ExecutionRecord | undefined {
    return this.#journal.record;
  }

  /** The versions that the execution runs, or may go back to. */
  get releases(): ExecutionRef[] {
    if (this.record?.phase === "done") return [];
    const { assignment = this.#assignment, running } = this.#journal;
    return [assignment, running?.fallback].flatMap((each) => each?.execution ?? []);
  }

  /** A firing is one run of a trigger. No desired set lists it. */
  get isFiring(): boolean {
    return this.#assignment?.firing !== undefined;
  }

  /** Resolves when the task has ended, and any files that it took from a spool are deleted. */
  get result(): Promise<RunResult> {
    return this.#result.promise;
  }

  isCopyOf(jobId: string): boolean {
    const { record } = this;
    if (record?.phase !== "running" && record?.phase !== "standby") return false;
    const { spec, execution } = record.assignment;
    return execution.jobId === jobId && isLongRunning(spec) && !this.#machine.isIn(TASK_ENDED);
  }

  /** Another job needs the execution's capacity. */
  preempt(): void {
    const record = this.#journal.running;
    if (!record || !this.#context.runner.stopsGracefully(taskOf(record.assignment))) return;
    // Without this mark, the exit code of a preempted task would count as its result after a crash.
    if (!record.isPreempted) this.#journal.writeAsync({ ...record, isPreempted: true });
    this.#machine.dispatch("abort", PREEMPTED);
  }

  /** Says whether the rollout has reached the execution, if it is an update that waits for a window. */
  permitSwitch(maySwitch: boolean): void {
    if (this.#assignment?.update?.awaitsWindow) this.#waiting.permit(maySwitch);
  }

  get #waiting(): WaitingUpdate {
    this.#waitingUpdate ??= new WaitingUpdate(this.#context, this.#journal, this.bid);
    return this.#waitingUpdate;
  }

  /** The orchestrator no longer lists the execution. */
  withdraw(): void {
    if (!this.#machine.dispatch("withdraw")) return;
    this.#context.ledger.expectRelease(this.#id);
    // Without this write, a power cut would make the node start what it was told to stop.
    if (this.record?.phase === "running")
      this.#journal.writeAsync({ ...this.record, isWithdrawn: true });
    if (this.record?.phase === "standby" || isWaitingUpdate(this.record))
      this.#journal.writeAsync({ phase: "done" });
  }

  /** The agent is shutting down. */
  suspend(): void {
    this.#machine.dispatch("suspend");
  }

  /** Bids, runs and reports. Resolves once the execution is removed or suspended. */
  begin(assignment: Assignment): Promise<void> {
    this.#assignment = assignment;
    return this.#supervise(async () => this.#start(assignment, await this.bid.place(assignment)));
  }

  /** Runs at once, in the capacity that the trigger's own execution holds. */
  beginFiring(
    assignment: Assignment,
    { parent, slotMs }: NonNullable<Assignment["firing"]>,
    signal: AbortSignal,
  ): Promise<void> {
    this.#assignment = assignment;
    const fired: Update = { report: { ...parent, type: "fired", slotMs } };
    const running = this.#run(assignment, 1, [fired]);
    whenAborted(signal, () => this.#machine.dispatch("abort", signal.reason));
    return this.#supervise(() => running);
  }

  /** Continues from the record that the execution was made with. */
  resume(): Promise<void> {
    const { record } = this;
    return this.#supervise(async () => {
      if (isWaitingUpdate(record)) await this.#switchTo(record.assignment);
      else if (record?.phase === "held")
        await this.#start(record.assignment, await this.bid.resume(record));
      if (record?.phase === "standby") await this.#restart(record);
      if (record?.phase === "delivering")
        await this.#publish(record.assignment, record.run, record.sealed);
      if (record?.phase === "running")
        await (record.isWithdrawn ? this.#resumeStopping(record) : this.#resumeRun(record));
    });
  }

  async #supervise(work: () => Promise<void>): Promise<void> {
    const { ledger, runner } = this.#context;
    try {
      await work();
    } catch (error) {
      if (error !== STOPPED && error !== SUSPENDED) throw error;
    } finally {
      ledger.release(this.#id);
      this.#result.resolve({});
      this.#machine.dispatch("end");
    }
    if (this.#machine.state === "suspended" && this.record?.phase !== "done") return;
    await runner.cleanUp(this.#id);
    if (!this.isFiring) await this.#machine.until(["removed", "suspended"]);
    if (this.isFiring || this.#machine.state === "removed") this.#journal.forget();
  }

  async #start(assignment: Assignment, reserved: ReserveResult): Promise<void> {
    if (this.#machine.isIn(CANCELLED)) return;
    if ("refusal" in reserved) return this.#decline(assignment, reserved.refusal);
    if (assignment.update) return this.#startNewVersion(assignment);
    // Another copy may have been waiting too, so the check is repeated just before the start.
    while (this.service.otherCopies(assignment).length > 0)
      await this.service.awaitOtherCopies(assignment);
    if (!this.#machine.isIn(CANCELLED)) await this.#run(assignment, 1);
  }

  /** The old copy, here or on another node, keeps running until the new one has its inputs. */
  async #startNewVersion(assignment: Assignment): Promise<void> {
    const failure = await this.#context.runner.prefetch(assignment, {
      ...this.#journal.reportersFor(assignment, 1),
      signal: this.#machine.signalOf("task"),
      // Nodes that get the version while this one waits must get the same image.
      ...(assignment.update?.awaitsWindow && { onImage: this.#imageReporter(assignment, 1) }),
    });
    await (failure ? this.#finish(assignment, 1, { failure }) : this.#switchTo(assignment));
  }

  async #switchTo(assignment: Assignment): Promise<void> {
    const window = assignment.update?.awaitsWindow && assignment.spec.Update?.Window;
    if (window) await this.#waiting.wait(assignment, window, this.#machine.signalOf("task"));
    if (await this.service.takeOver(assignment)) await this.#runToCompletion(assignment, 1);
  }

  async #restart(record: PendingRestartRecord): Promise<void> {
    const reserved = await this.service.awaitRestart(record);
    if (this.#machine.isIn(CANCELLED)) return;
    if ("refusal" in reserved) return this.#decline(record.assignment, reserved.refusal);
    await this.service.reportRestart(record);
    await this.#runToCompletion(record.assignment, 1);
  }

  /** The agent restarted during a run. The task is adopted, run again or given up. */
  async #resumeRun({ assignment, run, isPreempted }: RunningRecord): Promise<void> {
    const giveUp = (obstacle: string): Promise<void> => {
      const message = `The agent restarted during run ${run}, and ${obstacle}`;
      const hint = "See why the agent stopped: a power cut, or the system out of memory.";
      return this.#finish(assignment, run, { failure: failure("Interrupted", message, hint) });
    };
    if (isPreempted) this.preempt();
    if (this.#context.runner.adopts(this.#id)) {
      await this.bid.reclaim(assignment);
      const message = "Still running, after its agent's restart";
      this.#journal.reportAsync(assignment, { type: "notice", run, message });
      return this.#runToCompletion(assignment, run);
    }
    if (this.#machine.state === "aborting")
      return this.#finish(assignment, run, { failure: PREEMPTED.failure });
    if (runsAtMostOnce(assignment.spec)) return giveUp("this job runs at most once");
    if (traitsOf(assignment.spec).isAllOrNothing)
      return giveUp("its RestartPolicy decides whether it runs again");
    if (run >= RUNS_MAX) return giveUp(`a node starts an execution at most ${RUNS_MAX} times`);
    await this.service.awaitWithdrawnCopies(assignment);
    const reserved = await this.bid.renew(assignment);
    if (this.#machine.isIn(CANCELLED)) return;
    if ("refusal" in reserved) return giveUp(`the node now ${reserved.refusal.reason}`);
    return this.#run(assignment, run + 1);
  }

  /** The agent restarted during a grace period. A surviving task keeps its capacity until it ends. */
  async #resumeStopping({ assignment, run, isReplaced }: RunningRecord): Promise<void> {
    if (!this.#context.runner.adopts(this.#id)) {
      if (isReplaced) await this.#finish(assignment, run, { failure: STOPPED.failure });
      return;
    }
    await this.bid.reclaim(assignment);
    this.#context.ledger.expectRelease(this.#id);
    this.#machine.dispatch(isReplaced ? "replace" : "withdraw");
    await this.#runToCompletion(assignment, run);
  }

  async #run(assignment: Assignment, run: number, others?: Update[]): Promise<void> {
    // The run's number is stored first, so that it is never used again after a crash.
    const fallback = this.#journal.running?.fallback;
    await this.#journal.reportStart({ phase: "running", assignment, run, fallback }, others);
    await this.#runToCompletion(assignment, run);
  }

  async #runToCompletion(assignment: Assignment, run: number): Promise<void> {
    const finished = await this.#runTask(assignment, run);
    const { failure } = finished.outcome;
    // Until a spool's files are published and deleted, the next run would take them again.
    if (!finished.spent) this.#result.resolve({ failure, hasNextPart: finished.hasNextPart });
    this.#context.ledger.release(this.#id);
    if (this.#machine.state === "suspending" && failure?.code === STOPPED.failure.code) return;

    if (finished.log || finished.archive || finished.tree)
      await this.#journal.report(
        assignment,
        { type: "publishing", run },
        { phase: "delivering", assignment, run, sealed: finished },
        this.service.scheduleRestart(assignment, failure),
      );
    await this.#publish(assignment, run, finished);
  }

  async #runTask(assignment: Assignment, run: number): Promise<FinishedRun> {
    const journal = this.#journal;
    let endpoints: Endpoint[] = [];
    const health = this.service.monitorHealth(assignment, run, () => endpoints);
    const finished = await this.#context.runner.run(assignment, run, {
      signal: this.#machine.signalOf("task"),
      ...journal.reportersFor(assignment, run),
      packing: this.#machine.signalOf("packing"),
      onStart() {
        // A gang member reports healthy as soon as its inputs are staged.
        if (traitsOf(assignment.spec).isAllOrNothing)
          journal.reportAsync(assignment, { type: "healthy", run });
        health?.onStart();
      },
      onEnd: () => health?.close(),
      // A trigger's runs use the image that its own execution has reported.
      onImage: assignment.firing ? undefined : this.#imageReporter(assignment, run),
      onRecovery() {
        if (journal.running) journal.reportStart(journal.running).catch(() => {});
      },
      triggerHost: {
        onRunStarted: health?.onRunStarted?.bind(health),
        fireStored: (atMs, signal) => this.#context.fire(assignment, atMs, signal),
      },
      announce(opened) {
        endpoints = opened;
        journal.reportAsync(assignment, { type: "listening", run, endpoints });
      },
    });
    health?.close();
    return finished;
  }

  #imageReporter(assignment: Assignment, run: number): (image: UsedImage) => void {
    return (image) => {
      const message = `Running from ${describeImage(image)}`;
      this.#journal.reportAsync(assignment, { type: "notice", run, message, image });
    };
  }

  async #publish(assignment: Assignment, run: number, finished: FinishedRun): Promise<void> {
    const outcome = await this.#context.resultPublisher.publish(assignment, run, finished, {
      signal: this.#machine.signalOf("publishing"),
      ...this.#journal.reportersFor(assignment, run),
    });
    this.#result.resolve({ failure: outcome?.failure, hasNextPart: finished.hasNextPart });
    if (outcome) await this.#finish(assignment, run, outcome);
  }

  #finish(assignment: Assignment, run: number, outcome: Outcome): Promise<void> {
    return this.#journal.report(
      assignment,
      { type: "finished", run, outcome },
      { phase: "done" },
      this.service.scheduleRestart(assignment, outcome.failure),
    );
  }

  #decline(assignment: Assignment, refusal: Refusal): Promise<void> {
    return this.#journal.report(assignment, { type: "declined", refusal }, { phase: "done" });
  }
}
