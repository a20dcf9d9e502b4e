import { messageOf } from "../../core/model/errors.ts";
import { type Outcome, RUNS_MAX } from "../../core/model/execution.ts";
import { FAILURE_TEXT_MAX, failure } from "../../core/model/failure.ts";
import { runsAtMostOnce } from "../../core/model/job.ts";
import type { Progress } from "../../core/model/report.ts";
import { deferred } from "../../core/platform/promises.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import { STOPPED, SUSPENDED } from "../engines/engine.ts";
import { type Journal, keys } from "../journal.ts";
import type { Outbox } from "../link/outbox.ts";
import type { Courier } from "../runs/courier.ts";
import type { Sealed, TaskRunner } from "../runs/task-runner.ts";
import { Bid, type BidContext, type Clearance, type HeldRecord } from "./bid.ts";

/** What the agent writes down about an execution, so that it can go on after a crash. */
export type ExecutionRecord =
  | HeldRecord
  | { phase: "running"; assignment: Assignment; run: number; isWithdrawn?: boolean }
  | { phase: "delivering"; assignment: Assignment; run: number; sealed: Sealed }
  /** Kept until the orchestrator drops it, so that a repeated assignment starts nothing. */
  | { phase: "done" };

export interface ExecutionContext extends BidContext {
  journal: Journal;
  outbox: Outbox;
  runner: TaskRunner;
  courier: Courier;
}

/** One execution on this node, from its bid to its last report. */
export class LocalExecution {
  readonly #id: string;
  readonly #context: ExecutionContext;
  readonly #bid: Bid;
  readonly #dropped = deferred();
  readonly #running = new AbortController();
  readonly #packing = new AbortController();
  readonly #delivering = new AbortController();
  #record: ExecutionRecord | undefined;
  #status: "wanted" | "withdrawn" | "suspended" = "wanted";

  constructor(id: string, context: ExecutionContext) {
    this.#id = id;
    this.#context = context;
    this.#bid = new Bid(id, context, {
      report: (assignment, progress, record) => this.#report(assignment, progress, record),
      write: (record) => context.journal.write([this.#recording(record)]),
      signal: this.#running.signal,
    });
  }

  /** The orchestrator wants it run. */
  accept(): void {
    this.#bid.accept();
  }

  /** Someone has approved it through the orchestrator. */
  approve(): void {
    this.#bid.decide({ approves: true });
  }

  /** The orchestrator no longer lists it. */
  withdraw(): void {
    if (this.#isCalledOff) return;
    this.#context.ledger.expectRelease(this.#id);
    if (this.#record?.phase === "running") {
      // Only closing makes a write fail, and then the next desired set withdraws it again.
      this.#context.journal
        .write([this.#recording({ ...this.#record, isWithdrawn: true })])
        .catch(() => {});
    }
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
    return this.#live(async () => this.#start(assignment, await this.#bid.place(assignment)));
  }

  /** Goes on from what an earlier process wrote down. */
  resume(record: ExecutionRecord): Promise<void> {
    this.#record = record;
    return this.#live(async () => {
      if (record.phase === "held")
        await this.#start(record.assignment, await this.#bid.resume(record));
      if (record.phase === "delivering")
        await this.#deliver(record.assignment, record.run, record.sealed);
      if (record.phase === "running" && !record.isWithdrawn)
        await this.#runAgain(record.assignment, record.run);
    });
  }

  async #live(work: () => Promise<void>): Promise<void> {
    const { ledger, runner, journal } = this.#context;
    try {
      await work();
    } catch (error) {
      if (error !== STOPPED && error !== SUSPENDED) throw error;
    } finally {
      ledger.release(this.#id);
    }
    if (this.#status === "suspended" && this.#record?.phase !== "done") return;
    await runner.cleanUp(this.#id);
    await this.#dropped.promise;
    if (this.#status === "withdrawn" && this.#record) journal.forget([keys.execution(this.#id)]);
  }

  async #start(assignment: Assignment, clearance: Clearance): Promise<void> {
    if (this.#isCalledOff) return;
    if ("cost" in clearance) await this.#run(assignment, 1);
    else await this.#report(assignment, { type: "declined", ...clearance }, { phase: "done" });
  }

  async #runAgain(assignment: Assignment, run: number): Promise<void> {
    const giveUp = (obstacle: string): Promise<void> => {
      const message = `The agent restarted during run ${run}, and ${obstacle}`;
      const hint = "See why the agent stopped: a power cut, or the system out of memory.";
      return this.#finish(assignment, run, { failure: failure("Interrupted", message, hint) });
    };
    if (this.#context.runner.adopts(this.#id)) {
      await this.#bid.reclaim(assignment);
      this.#tell(assignment, {
        type: "notice",
        run,
        message: "Still running, after its agent's restart",
      });
      return this.#seeThrough(assignment, run);
    }
    if (runsAtMostOnce(assignment.spec)) return giveUp("this job runs at most once");
    if (run >= RUNS_MAX) return giveUp("that is as often as one node tries");
    const clearance = await this.#bid.renew(assignment);
    if (this.#isCalledOff) return;
    if ("refusal" in clearance) return giveUp(`the node now ${clearance.refusal.reason}`);
    return this.#run(assignment, run + 1);
  }

  async #run(assignment: Assignment, run: number): Promise<void> {
    // On disk first: after a crash, this number is never used again.
    await this.#report(assignment, { type: "started", run }, { phase: "running", assignment, run });
    await this.#seeThrough(assignment, run);
  }

  async #seeThrough(assignment: Assignment, run: number): Promise<void> {
    const { runner, ledger } = this.#context;
    const sealed = await runner.run(assignment, run, {
      signal: this.#running.signal,
      packing: this.#packing.signal,
      onRecovery: () => this.#tell(assignment, { type: "started", run }),
      notify: (message) =>
        this.#tell(assignment, {
          type: "notice",
          run,
          message: message.slice(0, FAILURE_TEXT_MAX),
        }),
      announce: (endpoints) => this.#tell(assignment, { type: "listening", run, endpoints }),
      onSetback: this.#setbackReporter(assignment, run),
    });
    ledger.release(this.#id);
    if (this.#status === "suspended" && sealed.outcome.failure?.code === STOPPED.failure.code)
      return;

    if (sealed.log || sealed.archive || sealed.tree) {
      await this.#report(
        assignment,
        { type: "publishing", run },
        { phase: "delivering", assignment, run, sealed },
      );
    }
    await this.#deliver(assignment, run, sealed);
  }

  async #deliver(assignment: Assignment, run: number, sealed: Sealed): Promise<void> {
    const outcome = await this.#context.courier.deliver(assignment, run, sealed, {
      signal: this.#delivering.signal,
      onSetback: this.#setbackReporter(assignment, run),
    });
    if (outcome) await this.#finish(assignment, run, outcome);
  }

  /** Reports only the first, or a long outage would fill the outbox. */
  #setbackReporter(assignment: Assignment, run: number): (error: unknown) => void {
    let isReported = false;
    return (error) => {
      if (isReported) return;
      isReported = true;
      const message = `Trying again: ${messageOf(error)}`.slice(0, FAILURE_TEXT_MAX);
      this.#tell(assignment, { type: "notice", run, message });
    };
  }

  /** For a report that nothing waits for. Only closing makes it fail. */
  #tell(assignment: Assignment, progress: Progress): void {
    this.#report(assignment, progress).catch(() => {});
  }

  #finish(assignment: Assignment, run: number, outcome: Outcome): Promise<void> {
    return this.#report(assignment, { type: "finished", run, outcome }, { phase: "done" });
  }

  #report({ execution }: Assignment, progress: Progress, record?: ExecutionRecord): Promise<void> {
    return this.#context.outbox.add(
      { ...execution, ...progress },
      record && [this.#recording(record)],
    );
  }

  #recording(record: ExecutionRecord): { key: string; value: ExecutionRecord } {
    this.#record = record;
    return { key: keys.execution(this.#id), value: record };
  }

  get #isCalledOff(): boolean {
    return this.#status !== "wanted";
  }

  #callOff(status: "withdrawn" | "suspended"): void {
    this.#status = status;
    this.#running.abort(status === "suspended" ? SUSPENDED : STOPPED);
    this.#dropped.resolve();
  }
}
