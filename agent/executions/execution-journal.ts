import { messageOf } from "../../core/base/errors.ts";
import { FAILURE_TEXT_MAX, failureOf } from "../../core/base/failure.ts";
import type { Progress, Report } from "../../core/model/report.ts";
import { tryingAgain } from "../../core/model/status-messages.ts";
import type { Change } from "../../core/platform/store.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import type { Outbox } from "../link/outbox.ts";
import type { RunOptions } from "../runs/task-runner.ts";
import type { Journal } from "../store/journal.ts";
import { keys } from "../store/layout.ts";
import type { ExecutionStateMachine } from "./execution-state.ts";
import type { ExecutionRecord, RunningRecord } from "./records.ts";

/** A report, changes to the store or both, which are not committed yet. */
export interface Update {
  report?: Report;
  changes?: Change[];
}

/** Stores an execution's record and reports. A report shares a commit with its record. */
export class ExecutionJournal {
  readonly #key: string;
  readonly #stores: { journal: Journal; outbox: Outbox };
  readonly #machine: ExecutionStateMachine;
  #record: ExecutionRecord | undefined;

  constructor(
    executionId: string,
    stores: { journal: Journal; outbox: Outbox },
    machine: ExecutionStateMachine,
    record?: ExecutionRecord,
  ) {
    this.#key = keys.execution(executionId);
    this.#stores = stores;
    this.#machine = machine;
    this.#record = record;
  }

  /** The latest record, which may not be on disk yet. */
  get record(): ExecutionRecord | undefined {
    return this.#record;
  }

  get assignment(): Assignment | undefined {
    return this.record && "assignment" in this.record ? this.record.assignment : undefined;
  }

  get running(): RunningRecord | undefined {
    return this.record?.phase === "running" ? this.record : undefined;
  }

  /** Makes this the latest record, and moves the state with it. The caller must commit the result. */
  stage(record: ExecutionRecord): Update {
    this.#record = record;
    if (record.phase === "running") this.#machine.dispatch("start");
    if (record.phase === "delivering") this.#machine.dispatch("publish");
    return { changes: [{ key: this.#key, value: record }] };
  }

  write(record: ExecutionRecord): Promise<void> {
    return this.#commit([this.stage(record)]);
  }

  /** The write fails only at shutdown, and the next desired set then causes it again. */
  writeAsync(record: ExecutionRecord): void {
    this.write(record).catch(() => {});
  }

  forget(): void {
    if (this.record) this.#stores.journal.forget([this.#key]);
  }

  /** Commits `others`, the report and the record together: a crash keeps all of them or none. */
  report(
    { execution }: Assignment,
    progress: Progress,
    record?: ExecutionRecord,
    others: Update[] = [],
  ): Promise<void> {
    const own = { report: { ...execution, ...progress }, ...(record && this.stage(record)) };
    return this.#commit([...others, own]);
  }

  reportStart(record: RunningRecord, others?: Update[]): Promise<void> {
    const { assignment, run, fallback } = record;
    const fallbackVersion = fallback?.execution.jobVersion;
    return this.report(assignment, { type: "started", run, fallbackVersion }, record, others);
  }

  /** Sends a report that nothing waits for. This fails only at shutdown. */
  reportAsync(assignment: Assignment, progress: Progress): void {
    this.report(assignment, progress).catch(() => {});
  }

  reportersFor(
    assignment: Assignment,
    run: number,
  ): Required<Pick<RunOptions, "notify" | "warn" | "onRetry">> {
    const notice = (text: string, isWarning?: boolean): void =>
      this.reportAsync(assignment, {
        type: "notice",
        run,
        message: text.slice(0, FAILURE_TEXT_MAX),
        isWarning,
      });
    const warn = (text: string): void => notice(text, true);
    return { notify: (text) => notice(text), warn, onRetry: firstOfEachKind(warn) };
  }

  /** The journal puts all writes that are queued without an `await` between them in one commit. */
  async #commit(updates: Update[]): Promise<void> {
    const { journal, outbox } = this.#stores;
    await Promise.all(
      updates.map(({ report, changes = [] }) =>
        report ? outbox.add(report, changes) : journal.write(changes),
      ),
    );
  }
}

/** Reports only the first error of each kind, so that a long outage can't fill the outbox. */
function firstOfEachKind(warn: (text: string) => void): (error: unknown) => void {
  const reported = new Set<string>();
  return (error) => {
    // The hint identifies the kind, since messages vary with times and servers.
    const { hint } = failureOf(error);
    if (reported.has(hint)) return;
    reported.add(hint);
    warn(tryingAgain(messageOf(error)));
  };
}
