import { messageOf } from "../../core/base/errors.ts";
import type { Failure } from "../../core/base/failure.ts";
import { firingOf } from "../../core/model/derived-ids.ts";
import type { ExecutionRef } from "../../core/model/execution.ts";
import { isLongRunning, type JobSpec } from "../../core/model/job-spec.ts";
import { deletesInputs } from "../../core/model/task/task.ts";
import { isCron } from "../../core/model/trigger.ts";
import { abortable } from "../../core/platform/promises.ts";
import {
  type Assignment,
  type Desired,
  HOLDING_MAX,
  taskOf,
} from "../../core/protocol/messages.ts";
import { introducedBy } from "../link/await-reported.ts";
import { brokeLimit } from "../spool/spool.ts";
import { keys } from "../store/layout.ts";
import type { Update } from "./execution-journal.ts";
import { type ExecutionContext, LocalExecution, type RunResult } from "./local-execution.ts";
import type { ExecutionRecord, PendingRestartRecord } from "./records.ts";

/** With this many triggered runs waiting to be published, further runs are dropped. */
const FIRINGS_MAX = 1000;
/** Each part's ID uses one millisecond after the scheduled time, and the next time may be 1 s later. */
const PARTS_PER_FIRING_MAX = 1000;

type SupervisorContext = ExecutionContext & { onGone(): void };

/** Makes the executions on this node match the orchestrator's desired set. */
export class Supervisor {
  readonly #context: SupervisorContext;
  readonly #executions = new Map<string, LocalExecution>();
  /** By execution, the work that a shutdown waits for. */
  readonly #work = new Map<string, Promise<void>>();
  /** By job, the latest firing that empties its spool. A concurrent one would take the same files. */
  readonly #spoolFirings = new Map<string, Promise<Failure | undefined>>();

  #isClosing = false;

  constructor(context: Omit<SupervisorContext, "addPendingRestart" | "copiesOf" | "fire">) {
    this.#context = {
      ...context,
      addPendingRestart: (record) => this.#addPendingRestart(record),
      fire: (parent, scheduledMs, signal) => this.#fire(parent, scheduledMs, signal),
      copiesOf: (jobId) =>
        [...this.#executions.values()].flatMap((each) =>
          each.isCopyOf(jobId) ? each.service : [],
        ),
    };
  }

  get holding(): string[] {
    return [...this.#executions.keys()].slice(-HOLDING_MAX);
  }

  /** The versions of jobs that this node still needs. */
  get releases(): ExecutionRef[] {
    return [...this.#executions.values()].flatMap(({ releases }) => releases);
  }

  /** The number of each run that is under way. */
  get runs(): Record<string, number> {
    const running = [...this.#executions].flatMap(([id, { record }]) =>
      record?.phase === "running" ? [[id, record.run]] : [],
    );
    return Object.fromEntries(running);
  }

  /** Whether a run that ends by itself is under way. */
  get isBusy(): boolean {
    return [...this.#executions.values()].some(({ record, isFiring }) => {
      if (record?.phase !== "running") return false;
      return isFiring || !isLongRunning(record.assignment.spec);
    });
  }

  /** Resumes the executions that the last process left. This needs no link. */
  async resume(): Promise<void> {
    const { journal, runner } = this.#context;
    const prefix = keys.execution();
    const stored = await journal.store.list<ExecutionRecord>({ prefix });
    const records = stored.map(({ key, value }) => ({
      id: key.slice(prefix.length),
      record: value,
    }));
    // Executions that were being stopped go first, since their replacements must wait for them.
    const isStopping = ({ record }: (typeof records)[number]): number =>
      Number(record.phase === "running" && record.isWithdrawn === true);
    records.sort((a, b) => isStopping(b) - isStopping(a));
    await runner.recover(
      records.flatMap(({ id, record }) =>
        record.phase === "running" ? [{ executionId: id, run: record.run }] : [],
      ),
      records.filter(({ record }) => record.phase === "delivering").map(({ id }) => id),
    );
    for (const { id, record } of records) this.#resume(id, record);
  }

  /** Applies a desired set. Returns false if it lists an execution whose assignment never arrived. */
  follow({ bid, run, approved, evicted = [], maySwitch = [], assignments }: Desired): boolean {
    const listed = new Set([...bid, ...run]);
    const staying = new Set([...listed, ...this.#unreportedRestarts()]);
    for (const [id, execution] of this.#executions)
      if (!staying.has(id) && !execution.isFiring && !this.#isLeftToNode(execution.record, staying))
        execution.withdraw();
    for (const assignment of assignments) {
      const id = assignment.execution.executionId;
      if (!this.#executions.has(id)) this.#add(id, (execution) => execution.begin(assignment));
    }
    for (const id of approved) this.#executions.get(id)?.bid.decide({ approves: true });
    for (const id of run) {
      this.#executions.get(id)?.bid.accept();
      this.#executions.get(id)?.permitSwitch(maySwitch.includes(id));
    }
    for (const id of evicted) this.#executions.get(id)?.preempt();
    return [...listed].every((id) => this.#executions.has(id));
  }

  /** Withdraws every execution, for a node that has been removed from the fleet. */
  withdrawAll(): void {
    for (const execution of this.#executions.values()) execution.withdraw();
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    for (const execution of this.#executions.values()) execution.suspend();
    await Promise.all(this.#work.values());
  }

  /**
   * Whether a pending restart is left to the node. The orchestrator starts no replacement while it
   * lists an earlier run, even one that only uploads.
   */
  #isLeftToNode(restart: ExecutionRecord | undefined, staying: ReadonlySet<string>): boolean {
    if (restart?.phase !== "standby") return false;
    const { jobId, jobVersion, executionId } = restart.previous;
    if (staying.has(executionId)) return true;
    return [...staying].some((id) => {
      const record = this.#executions.get(id)?.record;
      if (record?.phase !== "delivering") return false;
      const { execution } = record.assignment;
      return execution.jobId === jobId && execution.jobVersion === jobVersion;
    });
  }

  /** The restarts that a desired set can't list yet, since their reports are unacknowledged. */
  #unreportedRestarts(): string[] {
    return [
      ...this.#context.outbox.backlog.flatMap(
        (report) => (report.type === "restarted" && introducedBy(report)) || [],
      ),
      ...[...this.#executions]
        .filter(([, { service }]) => service.isReportingRestart)
        .map(([id]) => id),
    ];
  }

  #fire(
    trigger: Assignment,
    scheduledMs: number,
    signal: AbortSignal,
  ): Promise<Failure | undefined> | undefined {
    const firings = [...this.#executions.values()].filter(({ isFiring }) => isFiring);
    if (this.#isClosing || firings.length >= FIRINGS_MAX) return undefined;
    const { jobId } = trigger.execution;
    // After a restart, an earlier run may still be sending the files that this one would take.
    const earlier: Promise<unknown>[] = firings
      .filter(
        ({ record }) =>
          record?.phase === "delivering" &&
          record.sealed.spent !== undefined &&
          record.assignment.execution.jobId === jobId,
      )
      .map(({ result }) => result);
    const spoolFiring = this.#spoolFirings.get(jobId);
    if (spoolFiring) earlier.push(spoolFiring);
    const { Trigger } = trigger.spec;
    const waits = Trigger && isCron(Trigger) && Trigger.Overlap === "Queue";
    if (earlier.length > 0 && !waits) return undefined;
    const start = (): Promise<Failure | undefined> => this.#fireParts(trigger, scheduledMs, signal);
    const firing =
      earlier.length === 0
        ? start()
        : abortable(Promise.all(earlier), signal).then(
            () => (this.#isClosing ? undefined : start()),
            () => undefined,
          );
    if (!deletesInputs(taskOf(trigger)) || Trigger?.Concurrency === 1) return firing;
    this.#spoolFirings.set(jobId, firing);
    return firing.finally(() => {
      if (this.#spoolFirings.get(jobId) === firing) this.#spoolFirings.delete(jobId);
    });
  }

  /**
   * Runs the task for one scheduled time, and again for each further part of its spool. Each part is
   * due a millisecond after the one before, which gives it its own ID.
   */
  async #fireParts(
    trigger: Assignment,
    scheduledMs: number,
    signal: AbortSignal,
  ): Promise<Failure | undefined> {
    for (let index = 0; ; index++) {
      const execution = this.#startFiring(trigger, scheduledMs + index, signal);
      const { failure, hasNextPart } = await abortable(execution.result, signal).catch(
        (): RunResult => ({}),
      );
      const mayContinue = !signal.aborted && !this.#isClosing && index + 1 < PARTS_PER_FIRING_MAX;
      // A smaller part can only fix a broken limit, so any other failure ends the firing.
      if (!mayContinue || !hasNextPart || (failure && !brokeLimit(failure))) return failure;
    }
  }

  #startFiring(
    { execution: parent, spec, ...rest }: Assignment,
    scheduledMs: number,
    signal: AbortSignal,
  ): LocalExecution {
    const firing = { parent, slotMs: scheduledMs };
    // As an ops job, the run has a time limit and is never started twice.
    const once: JobSpec = {
      ...spec,
      Type: "ops",
      Trigger: undefined,
      Retry: { ...spec.Retry, Attempts: 0 },
      Disconnect: { ReplaceAfter: "never" },
    };
    const assignment = {
      ...rest,
      execution: firingOf(parent, scheduledMs),
      spec: once,
      update: undefined,
      firing,
    };
    return this.#add(assignment.execution.executionId, (execution) =>
      execution.beginFiring(assignment, firing, signal),
    );
  }

  #addPendingRestart(record: PendingRestartRecord): Update[] {
    const id = record.assignment.execution.executionId;
    if (this.#executions.has(id)) return [];
    if (!this.#isClosing) this.#resume(id, record);
    return [{ changes: [{ key: keys.execution(id), value: record }] }];
  }

  #resume(id: string, record: ExecutionRecord): void {
    this.#add(id, (execution) => execution.resume(), record);
  }

  #add(
    id: string,
    start: (execution: LocalExecution) => Promise<void>,
    record?: ExecutionRecord,
  ): LocalExecution {
    const execution = new LocalExecution(id, this.#context, record);
    const work = start(execution).then(
      () => {
        this.#executions.delete(id);
        this.#work.delete(id);
        if (!this.#isClosing) this.#context.onGone();
      },
      // The execution stays in the map, so that a repeated assignment can't start it again.
      (error: unknown) => {
        this.#context.logger.error(
          { executionId: id, error: messageOf(error) },
          "An execution broke off",
        );
      },
    );
    this.#executions.set(id, execution);
    this.#work.set(id, work);
    return execution;
  }
}
