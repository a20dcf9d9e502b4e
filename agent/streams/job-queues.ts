import { messageOf } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import { MiB } from "../../core/base/units.ts";
import type { FailedMessage, MqttPublisherParams, TriggerStats } from "../../core/model/trigger.ts";
import { Alarm } from "../../core/platform/clock.ts";
import { asDamage } from "../../core/platform/level-store.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { type Deferred, deferred } from "../../core/platform/promises.ts";
import { retry } from "../../core/platform/retry.ts";
import type { Journal } from "../store/journal.ts";
import { queueKeys } from "../store/layout.ts";
import { Queue, type QueueTotals } from "./queue.ts";

/** Changes wait this long for others to share their sync. Most messages are handled by then. */
const COMMIT_DELAY_MS = 1000;
/** Deleted blocks take up space until they are compacted, which is done after this much. */
const COMPACT_AFTER_BYTES = { inUse: 32 * MiB, onceEmpty: 4 * MiB };
/** A read that reports damage is retried, since an SD card may briefly lose contact. */
const DAMAGED_READS_MAX = 4;
const READ_BACKOFF = { firstMs: 200, maxMs: 30_000 };

export interface InputDetails {
  isReplay: true;
}

/** Only output for the site's broker has `QoS` and `Retain`, and the topic that it goes to. */
export interface OutputDetails extends Partial<Pick<MqttPublisherParams, "QoS" | "Retain">> {
  /** The topic of the message that fired the run. */
  inputTopic?: string;
  /** The broker has refused this output before, so it is sent with the running version's settings. */
  isReplay?: true;
  /** A handler emitted it with line breaks, which must not divide it in a batch of lines. */
  isWhole?: true;
}

/** The latest batch of output. It is committed before it is sent, so that a repeat has its ID. */
export interface BatchRecord {
  id: string;
  atMs: number;
  /** The batch's messages, at the front of the output queue. Absent once the server has answered. */
  extent?: { messages: number; bytes: number; digest: string };
}

export type Excerpt = Pick<FailedMessage, "topic" | "payload" | "bytes">;

export interface FailedDetails {
  version: number;
  reason: string;
  /** Set if this is output that its destination refused, and not a message that fired a run. */
  output?: OutputDetails;
  /** What a listing shows of output that holds a secret. The job may no longer have that secret by then. */
  masked?: Excerpt;
}

/** What is stored about a job beside its messages. */
export interface StreamRecord {
  /** The version that last started, once the messages that it inherits have been replayed. */
  version?: number;
  /** The filters that the broker's session may hold. Absent if there is no session. */
  filters?: string[];
  /** The broker has confirmed the session, so it should still have it. */
  isSubscribed?: boolean;
  /** When the job stopped, by the orchestrator's clock. */
  stoppedAtMs?: number;
  /** The stats as of the last commit, so that every dropped or failed message is counted. */
  tally?: TriggerStats;
  /** The checkpoint has values, so the record outlives a stop even if the queues are empty. */
  hasValues?: true;
  /** How many keys the handler's state has. */
  stateKeys?: number;
  /** The version that owns the state, and the earlier ones whose last states are kept. */
  stateVersion?: number;
  earlierVersions?: number[];
  /** The IDs of the latest queries that reset the state. */
  resetIds?: string[];
  /** The time of the handler's next tick. */
  nextTickMs?: number;
  batch?: BatchRecord;
  totals?: Record<"input" | "output" | "failed", QueueTotals>;
}

export interface JobQueuesOptions extends Platform {
  jobId: string;
  journal: Journal;
  record: StreamRecord;
  /** Aborts when the store is about to close. */
  signal: AbortSignal;
  /** Called as a commit begins. The returned function is called once the commit is on disk. */
  onCommit(): () => void;
  onReadable(): void;
  onLoss(messages: number): void;
}

/** A job's three queues and its record. Each commit stores all of them as they are at one moment. */
export class JobQueues {
  readonly input: Queue<InputDetails>;
  readonly output: Queue<OutputDetails>;
  readonly failed: Queue<FailedDetails>;
  readonly record: StreamRecord;
  readonly #options: JobQueuesOptions;
  readonly #all: Queue<unknown>[];
  readonly #alarm: Alarm;
  /** The values that the next commit stores, by key. */
  readonly #values = new Map<string, unknown>();
  #hasRecordChanged = false;
  #next: Deferred | undefined;
  #isCommitting = false;
  #hasFailed = false;
  #isCompacting = false;
  #uncompactedBytes = 0;

  constructor(options: JobQueuesOptions) {
    const { jobId, journal, record, onReadable, onLoss } = options;
    this.#options = options;
    this.record = record;
    this.#alarm = new Alarm(options.clock);
    const open = <Details>(name: "input" | "output" | "failed"): Queue<Details> =>
      new Queue({
        store: journal.store,
        prefix: `${queueKeys.messages(jobId)}${name}/`,
        totals: record.totals?.[name],
        read: (attempt) => this.#read(attempt),
        onChange: () => this.#commitLater(),
        onReadable,
        onLoss,
      });
    this.input = open("input");
    this.output = open("output");
    this.failed = open("failed");
    this.#all = [this.input, this.output, this.failed];
  }

  get uncommittedBytes(): number {
    return this.#all.reduce((sum, queue) => sum + queue.uncommittedBytes, 0);
  }

  /** Whether commits have stopped reaching the disk, which happens only at shutdown. */
  get isClosed(): boolean {
    return this.#hasFailed;
  }

  get isEmpty(): boolean {
    return !this.record.hasValues && this.#all.every(({ totals }) => totals.messages === 0);
  }

  get bytes(): number {
    return this.input.totals.bytes + this.output.totals.bytes + this.failed.totals.bytes;
  }

  update(fields: StreamRecord): void {
    Object.assign(this.record, fields);
    this.markChanged();
  }

  /**
   * Has the next commit store a value of the checkpoint, such as a handler's state or a file's
   * position. `undefined` deletes it. The value must not be changed afterwards.
   */
  put(name: string, value: unknown): void {
    this.#values.set(this.#keyOf(name), value);
    this.update({ hasValues: true });
  }

  /** The values whose names start with the prefix, by the rest of their names, in order. */
  async valuesUnder<T>(prefix: string): Promise<Map<string, T>> {
    await this.commit();
    const range = { prefix: this.#keyOf(prefix) };
    const found = await this.#read(() => this.#options.journal.store.list<T>(range));
    if (!found)
      throw new RunError(
        "NodeError",
        "The job's checkpoint on this node is damaged",
        "Check the node's disk. `dunlin job reset-state` starts the handler with an empty state.",
      );
    return new Map(found.map(({ key, value }) => [key.slice(range.prefix.length), value]));
  }

  /** Has the next commit store the record, even if no queue has changed. */
  markChanged(): void {
    this.#hasRecordChanged = true;
    this.#commitLater();
  }

  /** Resolves once everything so far is on disk, or the store has closed. */
  commit(): Promise<void> {
    this.#next ??= deferred();
    const { promise } = this.#next;
    if (!this.#isCommitting) void this.#commitAll();
    return promise;
  }

  #keyOf(name: string): string {
    return `${queueKeys.messages(this.#options.jobId)}values/${name}`;
  }

  #commitLater(): void {
    if (!this.#alarm.isSet && !this.#options.signal.aborted)
      this.#alarm.set(COMMIT_DELAY_MS, () => void this.commit());
  }

  async #commitAll(): Promise<void> {
    this.#isCommitting = true;
    // Messages that arrived in the same read from the socket join this commit.
    await undefined;
    for (let next = this.#next; next; next = this.#next) {
      this.#next = undefined;
      this.#alarm.clear();
      // The journal rejects only at shutdown. A later commit would acknowledge the lost messages.
      if (!this.#hasFailed)
        await this.#commitOnce().catch(() => {
          this.#hasFailed = true;
        });
      next.resolve();
    }
    this.#isCommitting = false;
  }

  async #commitOnce(): Promise<void> {
    const { jobId, journal, onCommit } = this.#options;
    const afterCommit = onCommit();
    if (!this.#hasRecordChanged && !this.#all.some((queue) => queue.hasChanges))
      return afterCommit();
    this.#hasRecordChanged = false;
    this.#uncompactedBytes += this.uncommittedBytes;
    const parts = this.#all.map((queue) => queue.changes());
    const { input, output, failed } = this;
    const totals = { input: input.totals, output: output.totals, failed: failed.totals };
    const record = structuredClone({ ...this.record, totals });
    const values = [...this.#values].map(([key, value]) => ({ key, value }));
    this.#values.clear();
    await journal.write([
      ...values,
      ...parts.flatMap(({ changes }) => changes),
      { key: queueKeys.record(jobId), value: record },
    ]);
    for (const { onCommitted } of parts) onCommitted();
    afterCommit();
    if (!this.#isCompacting) void this.#compactIfDue();
  }

  /** Compacts the store once enough of the written bytes have left the queues. */
  async #compactIfDue(): Promise<void> {
    const liveBytes = this.bytes;
    this.#uncompactedBytes = Math.max(this.#uncompactedBytes, liveBytes);
    const dueBytes = COMPACT_AFTER_BYTES[liveBytes > 0 ? "inUse" : "onceEmpty"];
    if (this.#uncompactedBytes - liveBytes < dueBytes) return;
    this.#uncompactedBytes = liveBytes;
    this.#isCompacting = true;
    // If a compaction fails, the next one covers its keys.
    for (const { keysRead } of this.#all)
      await this.#options.journal.store.compact?.(...keysRead).catch(() => {});
    this.#isCompacting = false;
    await this.#compactIfDue();
  }

  async #read<T>(attempt: () => Promise<T>): Promise<T | undefined> {
    const { logger, signal, jobId } = this.#options;
    let damagedReads = 0;
    const shouldRetry = (error: unknown): boolean => {
      logger.error({ jobId, error: messageOf(error) }, "Could not read a job's queue");
      return !asDamage("", error) || ++damagedReads < DAMAGED_READS_MAX;
    };
    try {
      return await retry(this.#options, { backoff: READ_BACKOFF, signal, shouldRetry }, attempt);
    } catch {
      // A closed store is not damage. The reader must not go on and count its messages as lost.
      return signal.aborted ? new Promise<never>(() => {}) : undefined;
    }
  }
}
