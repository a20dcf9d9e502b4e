import { isDeepStrictEqual } from "node:util";
import { formatBytes, MiB, parseBytes } from "../../core/model/resources.ts";
import {
  isCron,
  REASON_LENGTH_MAX,
  type TriggerSpec,
  withDrops,
} from "../../core/model/trigger.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable, type Deferred, deferred } from "../../core/platform/promises.ts";
import type { Journal } from "../store/journal.ts";
import { Intake, type IntakeOptions } from "./intake.ts";
import { type FailedDetails, JobQueues, type StreamRecord } from "./job-queues.ts";
import type { Message, Queue } from "./queue.ts";

/** Of a job's budget, this part is for failed messages, and the rest for those that wait. */
const FAILED_SHARE = 0.2;
/** However full the disk is, this much may wait. Messages that are handled at once need no disk. */
const WAITING_BYTES_MIN = MiB;
/** With more than this not yet on disk, reading and running wait for the commit. */
export const UNCOMMITTED_BYTES_MAX = 8 * MiB;

export interface StreamOptions
  extends Platform,
    Pick<IntakeOptions, "clientId" | "broker" | "counter"> {
  jobId: string;
  journal: Journal;
  record: StreamRecord;
  /** The job's share of the node's disk budget. */
  shareBytes(): number;
  /** How much more the disk can take before it runs low. */
  spareBytes(): Promise<number>;
  signal: AbortSignal;
}

/** One job's messages on this node, within its disk budget. It outlives the job's executions. */
export class Stream {
  readonly queues: JobQueues;
  readonly intake: Intake;
  /** The running version's readers of the input and the output. */
  readonly readers = new Set<() => void>();
  readonly #options: StreamOptions;
  #settings = { queueBytes: Number.POSITIVE_INFINITY, dropsOldest: false, hasStarted: false };
  /** The most that may wait before the disk runs low. */
  #diskLimitBytes = Number.POSITIVE_INFINITY;
  #progress: Deferred | undefined;

  constructor(options: StreamOptions) {
    this.#options = options;
    this.queues = new JobQueues({
      ...options,
      onCommit: () => this.#beginCommit(),
      onReadable: () => {
        this.#trim();
        for (const read of this.readers) read();
      },
      onLoss: (messages) => this.#countDrops(messages),
    });
    this.intake = new Intake({
      ...options,
      queues: this.queues,
      uncommittedBytesMax: UNCOMMITTED_BYTES_MAX,
      fullness: () => (this.#settings.dropsOldest ? 0 : this.#waitingBytes / this.#waitingBytesMax),
      whyFull: () => this.#whyFull(),
      checkDisk: () => this.#checkDisk(),
      countDrops: (messages) => this.#countDrops(messages),
    });
  }

  /** Takes the settings of the version that starts. */
  async configure(trigger: TriggerSpec): Promise<void> {
    this.#settings = {
      queueBytes: trigger.QueueSize ? parseBytes(trigger.QueueSize) : Number.POSITIVE_INFINITY,
      dropsOldest: trigger.Overflow === "drop-oldest",
      hasStarted: true,
    };
    if (this.queues.record.stoppedAtMs !== undefined)
      this.queues.update({ stoppedAtMs: undefined });
    await this.#checkDisk();
    if (isCron(trigger)) void this.intake.removeSession();
    else await this.intake.subscribe(trigger.MQTT);
  }

  /** Keeps a message that failed, so that it can be seen and replayed. */
  setAside({ atMs, topic, payload }: Message<unknown>, details: FailedDetails): void {
    const reason = details.reason.slice(0, REASON_LENGTH_MAX);
    this.queues.failed.push({ atMs, topic, payload, details: { ...details, reason } });
  }

  /** Whether another run may start, given the output that the broker or the disk has yet to take. */
  get hasRoomForOutput(): boolean {
    const { output, failed } = this.queues;
    if (output.uncommittedBytes + failed.uncommittedBytes > UNCOMMITTED_BYTES_MAX) return false;
    return this.#settings.dropsOldest || !this.#isMostlyOutput;
  }

  async whenRoomForOutput(signal: AbortSignal): Promise<void> {
    while (!this.hasRoomForOutput) {
      this.#progress ??= deferred();
      const { promise } = this.#progress;
      void this.queues.commit();
      await abortable(promise, signal);
    }
  }

  /** Wakes the runs that wait for room. */
  notifyProgress(): void {
    if (!this.#progress || !this.hasRoomForOutput) return;
    this.#progress.resolve();
    this.#progress = undefined;
  }

  get #budgetBytes(): number {
    return Math.min(this.#settings.queueBytes, this.#options.shareBytes());
  }

  get #waitingBytes(): number {
    return this.queues.input.totals.bytes + this.queues.output.totals.bytes;
  }

  get #waitingBytesMax(): number {
    return Math.min(this.#budgetBytes * (1 - FAILED_SHARE), this.#diskLimitBytes);
  }

  get #isMostlyOutput(): boolean {
    return this.queues.output.totals.bytes > this.#waitingBytesMax / 2;
  }

  #whyFull(): string {
    return this.#waitingBytesMax === this.#diskLimitBytes
      ? "the node's disk is nearly full, so new messages stay with the site's broker"
      : `its queue of ${formatBytes(this.#budgetBytes)} is full, so new messages stay with the site's broker`;
  }

  async #checkDisk(): Promise<void> {
    const spareBytes = Math.max(await this.#options.spareBytes(), 0);
    const storedBytes = this.#waitingBytes - this.queues.uncommittedBytes;
    this.#diskLimitBytes = Math.max(WAITING_BYTES_MIN, storedBytes + spareBytes);
    this.notifyProgress();
  }

  #beginCommit(): () => void {
    const { input, output, failed, record } = this.queues;
    const { counter } = this.#options;
    const queue = {
      waiting: input.totals.messages,
      unsent: output.totals.messages,
      failed: failed.totals.messages,
      bytes: this.#waitingBytes + failed.totals.bytes,
    };
    if (record.stoppedAtMs === undefined) {
      if (!isDeepStrictEqual(queue, counter.tally().queue))
        counter.count((tally) => ({ ...tally, queue }));
      record.tally = counter.tally();
    }
    const acknowledge = this.intake.beginCommit();
    return () => {
      acknowledge();
      void this.#checkDisk();
    };
  }

  /** Drops the oldest failed messages past their bound, and waiting ones if the job allows that. */
  #trim(): void {
    const { input, output, failed } = this.queues;
    const { dropsOldest, hasStarted } = this.#settings;
    while (hasStarted && failed.totals.bytes > this.#budgetBytes * FAILED_SHARE)
      if (!this.#dropOldest(failed)) break;
    while (dropsOldest && this.#waitingBytes > this.#waitingBytesMax)
      if (!this.#dropOldest(this.#isMostlyOutput ? output : input)) break;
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
    const { counter, clock } = this.#options;
    counter.count((tally) => withDrops(tally, clock.wallMs(), messages));
    this.queues.update({});
  }
}
