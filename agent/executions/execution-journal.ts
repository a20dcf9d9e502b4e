import { messageOf } from "../../core/base/errors.ts";
import { FAILURE_TEXT_MAX, failureOf } from "../../core/base/failure.ts";
import type { Progress } from "../../core/model/report.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import type { Outbox } from "../link/outbox.ts";
import type { RunOptions } from "../runs/task-runner.ts";
import type { Journal } from "../store/journal.ts";
import { keys } from "../store/layout.ts";
import type { ExecutionRecord, RunningRecord } from "./records.ts";

/** What is written down and reported of one execution. A report shares a commit with its record. */
export class ExecutionJournal {
  /** The latest, which may not be on the disk yet. */
  record: ExecutionRecord | undefined;
  readonly #key: string;
  readonly #stores: { journal: Journal; outbox: Outbox };
  readonly #onRecord: (record: ExecutionRecord) => void;

  constructor(
    executionId: string,
    stores: { journal: Journal; outbox: Outbox },
    onRecord: (record: ExecutionRecord) => void,
  ) {
    this.#key = keys.execution(executionId);
    this.#stores = stores;
    this.#onRecord = onRecord;
  }

  get assignment(): Assignment | undefined {
    return this.record && "assignment" in this.record ? this.record.assignment : undefined;
  }

  get running(): RunningRecord | undefined {
    return this.record?.phase === "running" ? this.record : undefined;
  }

  write(record: ExecutionRecord): Promise<void> {
    return this.#stores.journal.write([this.#recording(record)]);
  }

  /** Only closing makes the write fail, and then the next desired set leads to it again. */
  writeAsync(record: ExecutionRecord): void {
    this.write(record).catch(() => {});
  }

  forget(): void {
    if (this.record) this.#stores.journal.forget([this.#key]);
  }

  report({ execution }: Assignment, progress: Progress, record?: ExecutionRecord): Promise<void> {
    return this.#stores.outbox.add(
      { ...execution, ...progress },
      record && [this.#recording(record)],
    );
  }

  reportStart(record: RunningRecord): Promise<void> {
    const { assignment, run, fallback } = record;
    const fallbackVersion = fallback?.execution.jobVersion;
    return this.report(assignment, { type: "started", run, fallbackVersion }, record);
  }

  /** For a report that nothing waits for. Only closing makes it fail. */
  reportAsync(assignment: Assignment, progress: Progress): void {
    this.report(assignment, progress).catch(() => {});
  }

  reportersFor(
    assignment: Assignment,
    run: number,
  ): Required<Pick<RunOptions, "notify" | "warn" | "onRetry">> {
    const tell = (text: string, isWarning?: boolean): void =>
      this.reportAsync(assignment, {
        type: "notice",
        run,
        message: text.slice(0, FAILURE_TEXT_MAX),
        isWarning,
      });
    const warn = (text: string): void => tell(text, true);
    return { notify: (text) => tell(text), warn, onRetry: firstOfEachKind(warn) };
  }

  #recording(record: ExecutionRecord): { key: string; value: ExecutionRecord } {
    this.record = record;
    this.#onRecord(record);
    return { key: this.#key, value: record };
  }
}

/** Reports only the first setback of each kind, or a long outage would fill the outbox. */
function firstOfEachKind(warn: (text: string) => void): (error: unknown) => void {
  const reported = new Set<string>();
  return (error) => {
    // Hints are few, where messages quote times and servers.
    const { hint } = failureOf(error);
    if (reported.has(hint)) return;
    reported.add(hint);
    warn(`Trying again: ${messageOf(error)}`);
  };
}
