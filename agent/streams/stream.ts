import { isDeepStrictEqual } from "node:util";
import { parseBytes } from "../../core/base/units.ts";
import {
  mqttSourceOf,
  NO_TRIGGER_STATS,
  REASON_LENGTH_MAX,
  type TriggerSpec,
  withDrops,
} from "../../core/model/trigger.ts";
import { sleep } from "../../core/platform/clock.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { Budget, type BudgetOptions } from "./budget.ts";
import type { Counter } from "./counter.ts";
import { Intake, type IntakeOptions, type QueueAccess } from "./intake.ts";
import {
  type FailedDetails,
  JobQueues,
  type JobQueuesOptions,
  type StreamRecord,
} from "./job-queues.ts";
import type { Message, Queue } from "./queue.ts";
import { StoredState } from "./stored-state.ts";

const CHECK_INTERVAL_MS = 200;

export interface StreamOptions
  extends Platform,
    BudgetOptions,
    Pick<IntakeOptions, "clientKey" | "broker" | "counter">,
    Pick<JobQueuesOptions, "jobId" | "journal" | "record" | "signal"> {}

/** One job's messages on this node, within its disk budget. It outlives the job's executions. */
export class Stream {
  readonly queues: JobQueues;
  readonly access: QueueAccess;
  readonly intake: Intake;
  readonly state: StoredState;
  /** The running version's readers of the input and the output. */
  readonly readers = new Set<() => void>();
  readonly #options: StreamOptions;
  readonly #budget: Budget;
  readonly #counter: Counter;
  /** Absent until a version starts, and once the job has stopped. Nothing is trimmed then. */
  #trigger: TriggerSpec | undefined;

  constructor(options: StreamOptions) {
    const { counter, record } = options;
    this.#options = options;
    // The node has no stats for a stopped job, so the counts stay in the job's record.
    this.#counter = {
      stats: () => (this.isStopped ? (record.tally ?? NO_TRIGGER_STATS) : counter.stats()),
      count: (change) => {
        if (this.isStopped) record.tally = change(record.tally ?? NO_TRIGGER_STATS);
        else counter.count(change);
      },
      wait: (part, reason) => void (this.isStopped || counter.wait(part, reason)),
    };
    this.queues = new JobQueues({
      ...options,
      onCommit: () => this.#beginCommit(),
      onReadable: () => {
        this.#trim();
        for (const read of this.readers) read();
      },
      onLoss: (messages) => this.#countDrops(messages),
    });
    this.state = new StoredState(this.queues);
    this.#budget = new Budget(this.queues, options);
    this.access = {
      counter: this.#counter,
      queues: this.queues,
      budget: this.#budget,
      dropsOldest: () => this.#dropsOldest,
      countDrops: (messages) => this.#countDrops(messages),
    };
    this.intake = new Intake({ ...options, ...this.access });
  }

  get isStopped(): boolean {
    return this.#options.record.stoppedAtMs !== undefined;
  }

  /** Applies the settings of the version that starts. */
  async start(trigger: TriggerSpec): Promise<void> {
    const { QueueSize } = trigger;
    this.#trigger = trigger;
    this.#budget.jobBytes = QueueSize ? parseBytes(QueueSize) : Number.POSITIVE_INFINITY;
    if (this.isStopped) this.queues.update({ stoppedAtMs: undefined });
    await this.#budget.checkDisk();
    const source = mqttSourceOf(trigger);
    if (source) await this.intake.subscribe(source);
    else void this.intake.removeSession();
  }

  stop(fields: Required<Pick<StreamRecord, "stoppedAtMs" | "tally">>): void {
    this.#trigger = undefined;
    this.queues.update(fields);
  }

  /** Keeps a message that failed, so that it can be seen and replayed. */
  setAside({ atMs, topic, payload }: Message<unknown>, details: FailedDetails): void {
    const reason = details.reason.slice(0, REASON_LENGTH_MAX);
    this.queues.failed.push({ atMs, topic, payload, details: { ...details, reason } });
  }

  get outputBytesMax(): number {
    return this.#budget.outputBytesMax;
  }

  /** Whether another run may start, given the output that the broker or the disk has yet to take. */
  get hasSpaceForOutput(): boolean {
    const budget = this.#budget;
    if (budget.isAheadOfDisk) return false;
    return this.#dropsOldest || !(budget.hasTooMuchOutput || budget.isFullOfFailed);
  }

  async whenSpaceForOutput(signal: AbortSignal): Promise<void> {
    if (this.#budget.isAheadOfDisk) void this.queues.commit();
    try {
      while (!this.hasSpaceForOutput) {
        const { isFullOfFailed, whyFull } = this.#budget;
        const advice = "Run `dunlin job replay` or `dunlin job discard-failed`";
        this.#counter.wait("failed", isFullOfFailed ? `${whyFull}. ${advice}` : undefined);
        await sleep(this.#options.clock, CHECK_INTERVAL_MS, signal);
        await this.#budget.checkDisk();
      }
    } finally {
      this.#counter.wait("failed", undefined);
    }
  }

  get #dropsOldest(): boolean {
    return this.#trigger?.Overflow === "drop-oldest";
  }

  #beginCommit(): () => void {
    this.state.beginCommit();
    const { input, output, failed, record, bytes } = this.queues;
    const times = [input.oldestAtMs, output.oldestAtMs].filter((atMs) => atMs !== undefined);
    const queue = {
      waiting: input.totals.messages,
      unsent: output.totals.messages,
      failed: failed.totals.messages,
      bytes,
      ...(times.length > 0 && { oldestAtMs: Math.min(...times) }),
    };
    if (!isDeepStrictEqual(queue, this.#counter.stats().queue))
      this.#counter.count((stats) => ({ ...stats, queue }));
    record.tally = this.#counter.stats();
    const acknowledge = this.intake.beginCommit();
    return () => {
      acknowledge();
      void this.#budget.checkDisk();
    };
  }

  /** Drops the oldest messages past the budget, if the job allows that. */
  #trim(): void {
    if (!this.#dropsOldest) return;
    const { input, output, failed } = this.queues;
    const budget = this.#budget;
    // Failed messages that are still being read from disk must not cost waiting ones their place.
    while (budget.hasTooManyFailed) if (!this.#dropOldest(failed)) return;
    while (budget.fullness > 1)
      if (!this.#dropOldest(budget.hasTooMuchOutput ? output : input)) break;
  }

  #dropOldest(queue: Queue<unknown>): boolean {
    const entry = queue.take();
    if (!entry) return false;
    queue.finish(entry);
    this.#countDrops(1);
    return true;
  }

  /** A dropped message is acknowledged by the commit that stores this count. */
  #countDrops(messages: number): void {
    this.#counter.count((stats) => withDrops(stats, this.#options.clock.wallMs(), messages));
    this.queues.markChanged();
  }
}
