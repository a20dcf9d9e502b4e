import { messageOf } from "../../core/model/errors.ts";
import { type TriggerSpec, withHigherCounts } from "../../core/model/trigger.ts";
import { sha256 } from "../../core/platform/ids.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable } from "../../core/platform/promises.ts";
import { Turns } from "../../core/platform/turns.ts";
import type { Assignment, FailedQuestion, FailedReply } from "../../core/protocol/messages.ts";
import type { QueueDisk } from "../disk/queue-disk.ts";
import { Journal } from "../store/journal.ts";
import { queueKeys } from "../store/layout.ts";
import { discardFailed, listFailed, replayFailed } from "./failed-messages.ts";
import type { Counter, IntakeOptions } from "./intake.ts";
import type { StreamRecord } from "./job-queues.ts";
import { Stream } from "./stream.ts";

/** A stopped job's messages wait this long for the job to be submitted again. */
export const STOPPED_KEPT_MS = 7 * 24 * 3_600_000;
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
  /** Starting, stopping and replaying a job take turns. */
  readonly #turns = new Turns();
  readonly #closing = new AbortController();
  /** A question is repeated if its answer is slow, and must not act twice. */
  #lastAnswer: { inquiryId: string; reply: Promise<FailedReply> } | undefined;
  #activeCount = 1;

  private constructor(options: StreamsOptions, journal: Journal) {
    this.#options = options;
    this.#journal = journal;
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

  /** For a version that starts. After a revert, it is given the messages that the bad one failed on. */
  start({ execution, revertsTo }: Assignment, trigger: TriggerSpec): Promise<Stream> {
    const { jobId, jobVersion } = execution;
    return this.#inTurn(jobId, async () => {
      const stream = this.#streams.get(jobId) ?? this.#add(jobId, {});
      const { queues } = stream;
      this.#restoreCounts(jobId, queues.record);
      await stream.configure(trigger);
      this.#countActive();
      const goodVersion = revertsTo ?? jobVersion;
      const lastVersion = queues.record.version ?? 0;
      if (lastVersion !== jobVersion && lastVersion > goodVersion)
        await replayFailed(queues, ({ version }) => version > goodVersion);
      if (lastVersion !== jobVersion) queues.update({ version: jobVersion });
      return stream;
    });
  }

  /** Removes the job's session. Its messages stay for a time, in case it is submitted again. */
  stop(jobId: string, nowMs: number): void {
    const stream = this.#streams.get(jobId);
    if (!stream || stream.queues.record.stoppedAtMs !== undefined) return;
    stream.queues.update({ stoppedAtMs: nowMs, tally: this.#options.counterOf(jobId).tally() });
    this.#countActive();
    void this.#removeSession(jobId, stream);
  }

  /** Deletes the messages of the jobs that stopped long ago. */
  expire(nowMs: number): void {
    for (const [jobId, { queues }] of this.#streams)
      if (nowMs - (queues.record.stoppedAtMs ?? nowMs) > STOPPED_KEPT_MS) void this.#delete(jobId);
  }

  answer(question: FailedQuestion): Promise<FailedReply> {
    const { inquiryId, jobId } = question;
    if (this.#lastAnswer?.inquiryId !== inquiryId)
      this.#lastAnswer = { inquiryId, reply: this.#inTurn(jobId, () => this.#answer(question)) };
    return this.#lastAnswer.reply;
  }

  async close(): Promise<void> {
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
      // A broker need only take up to 23 letters and digits.
      clientId: `dunlin${sha256(`${keyId} ${jobId}`).slice(0, 17)}`,
      journal: this.#journal,
      record,
      counter: counterOf(jobId),
      shareBytes: () => disk.budgetBytes / this.#activeCount,
      spareBytes: disk.spareBytes,
      signal: this.#closing.signal,
    });
    this.#streams.set(jobId, stream);
    this.#countActive();
    return stream;
  }

  #countActive(): void {
    const active = [...this.#streams.values()].filter(
      ({ queues }) => queues.record.stoppedAtMs === undefined,
    );
    this.#activeCount = Math.max(active.length, 1);
  }

  #restoreCounts(jobId: string, { tally }: StreamRecord): void {
    if (tally) this.#options.counterOf(jobId).count((own) => withHigherCounts(own, tally));
  }

  async #answer(question: FailedQuestion): Promise<FailedReply> {
    const { inquiryId, jobId, action } = question;
    const reply = { type: "failed-messages", inquiryId, messages: [], hasMore: false } as const;
    const queues = this.#streams.get(jobId)?.queues;
    if (!queues) return { ...reply, messages: [], count: 0 };
    if (action === "list")
      return {
        ...reply,
        ...(await listFailed(queues, question)),
        count: queues.failed.totals.messages,
      };
    const count = await (action === "replay" ? replayFailed(queues) : discardFailed(queues));
    return { ...reply, messages: [], count };
  }

  async #removeSession(jobId: string, { intake, queues }: Stream): Promise<void> {
    await intake.removeSession();
    if (queues.isEmpty && !queues.record.filters) await this.#delete(jobId);
  }

  async #delete(jobId: string): Promise<void> {
    const { logger } = this.#options;
    const { store } = this.#journal;
    const work = async (): Promise<void> => {
      const stream = this.#streams.get(jobId);
      if (stream?.queues.record.stoppedAtMs === undefined) return;
      await stream.intake.close();
      this.#streams.delete(jobId);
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
