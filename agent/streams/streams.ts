import { messageOf } from "../../core/base/errors.ts";
import type { PastRevert } from "../../core/model/job.ts";
import { type TriggerSpec, withHigherCounts } from "../../core/model/trigger.ts";
import { succeedsWithin } from "../../core/platform/clock.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable } from "../../core/platform/promises.ts";
import { KeyedMutex } from "../../core/platform/turns.ts";
import type {
  Assignment,
  FailedQuestion,
  FailedReply,
  StateQuestion,
  StateReply,
} from "../../core/protocol/messages.ts";
import type { QueueDisk } from "../disk/queue-disk.ts";
import { Journal } from "../store/journal.ts";
import { queueKeys } from "../store/layout.ts";
import type { Counter } from "./counter.ts";
import { listFailed, removeFailed } from "./failed-messages.ts";
import type { IntakeOptions } from "./intake.ts";
import type { StreamRecord } from "./job-queues.ts";
import { StateQueries } from "./state-queries.ts";
import { Stream } from "./stream.ts";

/** A stopped job's messages wait this long for the job to be submitted again. */
export const STOPPED_KEPT_MS = 7 * 24 * 3_600_000;
/** However much the stopped jobs keep, the other jobs get at least this ratio of the budget. */
const ACTIVE_RATIO_MIN = 0.25;
const ANSWERS_KEPT = 16;
/** A listing waits at most this long for the latest failed messages to reach the disk. */
const LIST_COMMIT_MS_MAX = 2000;
const KEYS_DELETED_AT_ONCE = 32;

export interface StreamsOptions extends Platform, Pick<IntakeOptions, "broker"> {
  keyId: string;
  disk: QueueDisk;
  counterOf(jobId: string): Counter;
}

/** The streams of all jobs on this node. They share one store, and so their syncs. */
export class Streams {
  readonly #options: StreamsOptions;
  readonly #journal: Journal;
  readonly #streams = new Map<string, Stream>();
  /** Starting, stopping and replaying one job never overlap. */
  readonly #turns = new KeyedMutex();
  readonly #closing = new AbortController();
  /** The orchestrator repeats a query if the answer is slow, and the query must not act twice. */
  readonly #answers = new Map<string, Promise<FailedReply>>();
  readonly #stateQueries: StateQueries;
  #quotaBytes = 0;

  private constructor(options: StreamsOptions, journal: Journal) {
    this.#options = options;
    this.#journal = journal;
    this.#stateQueries = new StateQueries(options.clock);
  }

  static async open(options: StreamsOptions): Promise<Streams> {
    const store = await options.disk.open();
    const streams = new Streams(options, await Journal.open(store, options));
    const prefix = queueKeys.record();
    for (const { key, value } of await store.list<StreamRecord>({ prefix })) {
      const jobId = key.slice(prefix.length);
      const stream = streams.#add(jobId, value);
      if (value.stoppedAtMs === undefined) streams.#restoreCounts(jobId, value);
      else void streams.#removeSession(jobId, stream);
    }
    return streams;
  }

  has(jobId: string): boolean {
    return this.#streams.has(jobId);
  }

  /**
   * Starts a version's stream. A revert, even one that the node has missed, restores the state and
   * replays the messages that failed on the bad version.
   */
  start(assignment: Assignment, trigger: TriggerSpec): Promise<Stream> {
    const { execution, revertsTo, pastReverts = [] } = assignment;
    const { jobId, jobVersion } = execution;
    return this.#inTurn(jobId, async () => {
      const stream = this.#streams.get(jobId) ?? this.#add(jobId, {});
      const { queues } = stream;
      this.#restoreCounts(jobId, queues.record);
      await stream.start(trigger);
      this.#divideBudget();
      const runsAs = revertsTo ?? jobVersion;
      const lastVersion = queues.record.version ?? 0;
      const missed = pastReverts.filter((revert) => undoes(revert, lastVersion));
      const goodVersion = Math.min(runsAs, ...missed.map(({ to }) => to));
      await stream.state.passTo(goodVersion);
      if (lastVersion !== jobVersion && lastVersion > goodVersion)
        await removeFailed(queues, "replay", ({ version }) => version > goodVersion);
      await stream.state.passTo(runsAs);
      if (lastVersion !== jobVersion) queues.update({ version: jobVersion });
      return stream;
    });
  }

  /** Removes the job's session. Its messages stay for a time, in case it is submitted again. */
  stop(jobId: string, nowMs: number): void {
    const tally = this.#options.counterOf(jobId).stats();
    const work = async (): Promise<void> => {
      const stream = this.#streams.get(jobId);
      if (!stream || stream.isStopped) return;
      stream.stop({ stoppedAtMs: nowMs, tally });
      this.#divideBudget();
      void this.#removeSession(jobId, stream);
    };
    // This fails only at shutdown, and the next desired set then names the job again.
    this.#inTurn(jobId, work).catch(() => {});
  }

  /** Deletes the messages of the jobs that stopped long ago. */
  expire(nowMs: number): void {
    for (const [jobId, { queues }] of this.#streams)
      if (nowMs - (queues.record.stoppedAtMs ?? nowMs) > STOPPED_KEPT_MS) void this.#delete(jobId);
  }

  answer(question: FailedQuestion): Promise<FailedReply> {
    const { inquiryId, jobId } = question;
    const reply = this.#answers.get(inquiryId) ?? this.#inTurn(jobId, () => this.#answer(question));
    if (question.action !== "list") this.#answers.set(inquiryId, reply);
    const [oldest = ""] = this.#answers.keys();
    if (this.#answers.size > ANSWERS_KEPT) this.#answers.delete(oldest);
    return reply;
  }

  answerAboutState(question: StateQuestion, secrets: string[]): Promise<StateReply> {
    const { jobId } = question;
    return this.#inTurn(jobId, () =>
      this.#stateQueries.answer(question, this.#streams.get(jobId)?.state, secrets),
    );
  }

  async close(): Promise<void> {
    this.#stateQueries.close();
    this.#closing.abort();
    this.#journal.giveUp();
    await Promise.all([...this.#streams.values()].map(({ intake }) => intake.close()));
    await this.#journal.close();
    await this.#journal.store.close();
  }

  #inTurn<T>(jobId: string, work: () => Promise<T>): Promise<T> {
    return abortable(this.#turns.take(jobId, work), this.#closing.signal);
  }

  #add(jobId: string, record: StreamRecord): Stream {
    const { keyId, disk, counterOf } = this.#options;
    const stream = new Stream({
      ...this.#options,
      jobId,
      clientKey: `${keyId} ${jobId}`,
      journal: this.#journal,
      record,
      counter: counterOf(jobId),
      nodeBytes: disk.budgetBytes,
      quotaBytes: () => this.#quotaBytes,
      spareBytes: disk.spareBytes,
      signal: this.#closing.signal,
    });
    this.#streams.set(jobId, stream);
    this.#divideBudget();
    return stream;
  }

  #divideBudget(): void {
    const { budgetBytes } = this.#options.disk;
    const stopped = [...this.#streams.values()].filter(({ isStopped }) => isStopped);
    const keptBytes = stopped.reduce((sum, { queues }) => sum + queues.bytes, 0);
    const activeBytes = Math.max(budgetBytes - keptBytes, budgetBytes * ACTIVE_RATIO_MIN);
    this.#quotaBytes = activeBytes / Math.max(this.#streams.size - stopped.length, 1);
  }

  #restoreCounts(jobId: string, { tally }: StreamRecord): void {
    if (tally) this.#options.counterOf(jobId).count((own) => withHigherCounts(own, tally));
  }

  async #answer(question: FailedQuestion): Promise<FailedReply> {
    const { inquiryId, jobId, action } = question;
    const reply = { type: "failed-messages", inquiryId, messages: [], hasMore: false } as const;
    const queues = this.#streams.get(jobId)?.queues;
    if (!queues) return { ...reply, messages: [], count: 0 };
    if (action === "list") {
      await succeedsWithin(this.#options.clock, LIST_COMMIT_MS_MAX, queues.commit());
      const page = await listFailed(queues, question);
      return { ...reply, ...page, count: queues.failed.totals.messages };
    }
    return { ...reply, messages: [], count: await removeFailed(queues, action) };
  }

  async #removeSession(jobId: string, { intake, queues }: Stream): Promise<void> {
    await intake.removeSession();
    this.#divideBudget();
    if (queues.isEmpty && !queues.record.filters) await this.#delete(jobId);
  }

  async #delete(jobId: string): Promise<void> {
    const { logger } = this.#options;
    const { store } = this.#journal;
    const work = async (): Promise<void> => {
      const stream = this.#streams.get(jobId);
      if (!stream?.isStopped) return;
      await stream.intake.close();
      this.#streams.delete(jobId);
      this.#divideBudget();
      if (!stream.queues.isEmpty)
        logger.warn({ jobId }, "The messages of a job that stopped a week ago are deleted");
      const range = { prefix: queueKeys.messages(jobId), limit: KEYS_DELETED_AT_ONCE };
      for (let page = await store.list(range); page.length > 0; page = await store.list(range))
        await this.#journal.write(page.map(({ key }) => ({ key, value: undefined })));
      // The record goes last, so that a crash leaves no blocks without one.
      await this.#journal.write([{ key: queueKeys.record(jobId), value: undefined }]);
      await store.compact?.(range.prefix, `${range.prefix}~`);
    };
    await this.#inTurn(jobId, work).catch((error: unknown) => {
      if (!this.#closing.signal.aborted)
        logger.warn({ jobId, error: messageOf(error) }, "Could not delete a job's queues");
    });
  }
}

function undoes({ version, to, spared }: PastRevert, ranVersion: number): boolean {
  return to < ranVersion && ranVersion < version && !spared?.includes(ranVersion);
}
