import { BID_TTL_MS, type Outcome, type Refusal, RUNS_MAX } from "../../core/model/execution.ts";
import { failure, RunError } from "../../core/model/failure.ts";
import { runsAtMostOnce } from "../../core/model/job.ts";
import type { Progress } from "../../core/model/report.ts";
import { demandOf } from "../../core/model/task.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { deferred } from "../../core/platform/promises.ts";
import { type Assignment, taskOf } from "../../core/protocol/messages.ts";
import type { Ledger } from "../bidding/ledger.ts";
import { type Journal, keys } from "../journal.ts";
import type { Outbox } from "../link/outbox.ts";
import type { Sealed, TaskRunner } from "../runs/task-runner.ts";

/** What the agent writes down about an execution, so that it can go on after a crash. */
export type ExecutionRecord =
  | { phase: "running"; assignment: Assignment; run: number; isWithdrawn?: boolean }
  | { phase: "delivering"; assignment: Assignment; run: number; sealed: Sealed }
  /** Kept until the orchestrator drops it, so that a repeated assignment starts nothing. */
  | { phase: "done" };

export interface ExecutionContext extends Platform {
  journal: Journal;
  outbox: Outbox;
  ledger: Ledger;
  runner: TaskRunner;
  /** Asks the bid strategies and, about an execution that is new, the owner's policies. */
  consider(assignment: Assignment, isNew: boolean): Promise<Refusal | undefined>;
}

const STOPPED = new RunError(
  "Stopped",
  "The execution was stopped",
  "Submit the job again to rerun it.",
);

/** One execution on this node, from its bid to its last report. */
export class LocalExecution {
  readonly #id: string;
  readonly #context: ExecutionContext;
  readonly #answered = deferred();
  readonly #dropped = deferred();
  readonly #running = new AbortController();
  readonly #packing = new AbortController();
  readonly #delivering = new AbortController();
  #record: ExecutionRecord | undefined;
  #status: "asked" | "accepted" | "withdrawn" | "suspended" = "asked";

  constructor(id: string, context: ExecutionContext) {
    this.#id = id;
    this.#context = context;
  }

  /** The orchestrator wants it run. */
  accept(): void {
    if (this.#status !== "asked") return;
    this.#status = "accepted";
    this.#answered.resolve();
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
    return this.#live(async () => {
      const refusal = await this.#bid(assignment);
      if (this.#isCalledOff) return;
      if (refusal) await this.#report(assignment, { type: "declined", refusal }, { phase: "done" });
      else await this.#run(assignment, 1);
    });
  }

  /** Goes on from what an earlier process wrote down. */
  resume(record: ExecutionRecord): Promise<void> {
    this.#record = record;
    return this.#live(async () => {
      if (record.phase === "delivering")
        await this.#deliver(record.assignment, record.run, record.sealed);
      if (record.phase !== "running" || record.isWithdrawn) return;

      const { assignment, run } = record;
      const obstacle = await this.#whyNotAgain(assignment, run);
      if (this.#isCalledOff) return;
      if (obstacle === undefined) await this.#run(assignment, run + 1);
      else {
        const message = `The agent restarted during run ${run}, and ${obstacle}`;
        const hint = "See why the agent stopped: a power cut, or the system out of memory.";
        await this.#finish(assignment, run, { failure: failure("Interrupted", message, hint) });
      }
    });
  }

  async #live(work: () => Promise<void>): Promise<void> {
    const { ledger, runner, journal } = this.#context;
    try {
      await work();
    } finally {
      ledger.release(this.#id);
    }
    if (this.#status === "suspended" && this.#record?.phase !== "done") return;
    await runner.cleanUp(this.#id);
    await this.#dropped.promise;
    if (this.#status === "withdrawn" && this.#record) journal.forget([keys.execution(this.#id)]);
  }

  async #bid(assignment: Assignment): Promise<Refusal | undefined> {
    const { clock, ledger } = this.#context;
    const refusal = await this.#reserve(assignment, true);
    if (refusal || this.#status !== "asked") return refusal;

    await this.#report(assignment, { type: "bid" });
    const cancelExpiry = clock.after(BID_TTL_MS, () => ledger.release(this.#id));
    await this.#answered.promise;
    cancelExpiry();
    return this.#isCalledOff || ledger.holds(this.#id) ? undefined : this.#reserve(assignment);
  }

  async #reserve(assignment: Assignment, isNew = false): Promise<Refusal | undefined> {
    const { consider, ledger } = this.#context;
    const demand = demandOf(taskOf(assignment));
    return (
      (await consider(assignment, isNew)) ?? ledger.reserve(this.#id, demand, this.#running.signal)
    );
  }

  async #whyNotAgain(assignment: Assignment, run: number): Promise<string | undefined> {
    if (runsAtMostOnce(assignment.spec)) return "this job runs at most once";
    if (run >= RUNS_MAX) return "that is as often as one node tries";
    const refusal = await this.#reserve(assignment);
    return refusal && `the node now ${refusal.reason}`;
  }

  async #run(assignment: Assignment, run: number): Promise<void> {
    const { runner, ledger } = this.#context;
    // On disk first: after a crash, this number is never used again.
    await this.#report(assignment, { type: "started", run }, { phase: "running", assignment, run });
    const sealed = await runner.run(assignment, run, this.#running.signal, this.#packing.signal);
    ledger.release(this.#id);
    if (this.#status === "suspended" && sealed.outcome.failure?.code === STOPPED.failure.code)
      return;

    if (sealed.log || sealed.archive) {
      await this.#report(
        assignment,
        { type: "publishing", run },
        { phase: "delivering", assignment, run, sealed },
      );
    }
    await this.#deliver(assignment, run, sealed);
  }

  async #deliver(assignment: Assignment, run: number, sealed: Sealed): Promise<void> {
    const outcome = await this.#context.runner.deliver(
      assignment,
      run,
      sealed,
      this.#delivering.signal,
    );
    if (outcome) await this.#finish(assignment, run, outcome);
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
    return this.#status === "withdrawn" || this.#status === "suspended";
  }

  #callOff(status: "withdrawn" | "suspended"): void {
    this.#status = status;
    this.#running.abort(STOPPED);
    this.#answered.resolve();
    this.#dropped.resolve();
  }
}
