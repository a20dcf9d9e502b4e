import { createHash } from "node:crypto";
import { parseDuration } from "../../core/base/duration.ts";
import { type Failure, failureOf } from "../../core/base/failure.ts";
import { isClockPlausible } from "../../core/base/plausible-time.ts";
import { parseBytes } from "../../core/base/units.ts";
import { REASON_LENGTH_MAX } from "../../core/model/trigger.ts";
import { sleep, succeedsWithin } from "../../core/platform/clock.ts";
import { abortable } from "../../core/platform/promises.ts";
import { jitteredMs } from "../../core/platform/retry.ts";
import { STALL_FACTOR_MAX } from "../../core/remote/http.ts";
import { ServerRefusal } from "../../core/remote/refusals.ts";
import type { Meter } from "../link/meter.ts";
import { redactedFailure } from "../secrets/redact.ts";
import { BatchGatherer, type Item, type Limits } from "./batch-gatherer.ts";
import type { Batch, Destination } from "./destination.ts";
import { bodyOf } from "./lines.ts";
import type { Sender, SenderContext } from "./sender.ts";

const BACKOFF = { firstMs: 250, maxMs: 30_000 };
const RETRY_AFTER_MS_MAX = 3_600_000;
/** A version that stops gets this long to send what it has gathered. */
const LAST_BATCHES_MS_MAX = 3000;
/** A request that ends within this time shows that the link no longer needs a longer stall timeout. */
const QUICK_REQUEST_MS = 2000;
/** After a 413, the limit grows back by this factor for each batch, so about one in 70 is refused. */
const REGROWTH = 1.01;
/** If the last batch is further ahead of the clock than this, the clock was wrong at that time. */
const AHEAD_MS_MAX = 2 * 24 * 3_600_000;
/** A batch takes at most this ratio of the output's budget, so that the next can fill meanwhile. */
const BUDGET_RATIO = 0.5;

export interface BatchLink {
  meter: Meter | undefined;
  likelyMs(): number;
}

interface Refusal {
  failure: Failure;
  isTooLarge: boolean;
}

/** Sends the output queue as batches of lines, one at a time, each until the server has answered it. */
export class BatchSender implements Sender {
  readonly sendsAtOnce = false;
  readonly #destination: Destination;
  readonly #link: BatchLink;
  readonly #context: SenderContext;
  readonly #gatherer: BatchGatherer;
  /** Ends every wait between requests. */
  readonly #closing = new AbortController();
  /** Ends the request that is under way too. */
  readonly #closed = new AbortController();
  readonly #done: Promise<void>;
  /** Lower than the job's own limit if the server has found a batch too large. */
  #bytesMax = Number.POSITIVE_INFINITY;
  #stallFactor = 1;
  #refusalsInARow = 0;

  constructor(destination: Destination, link: BatchLink, context: SenderContext) {
    this.#destination = destination;
    this.#link = link;
    this.#context = context;
    this.#gatherer = new BatchGatherer(context);
    this.#done = this.#sendAll().catch((error: unknown) => {
      if (!this.#closing.signal.aborted) this.#warn(failureOf(error));
    });
  }

  sendWaiting(): void {
    this.#gatherer.wake();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#gatherer.flush();
    await succeedsWithin(this.#context.clock, LAST_BATCHES_MS_MAX, this.#done);
    this.#closed.abort();
    this.#gatherer.close();
    await this.#done;
  }

  async #sendAll(): Promise<void> {
    const { queues } = this.#context;
    const { signal } = this.#closed;
    // The batch that an earlier sender left unanswered is gathered again, with the same messages.
    for (let extent = queues.record.batch?.extent; ; extent = undefined) {
      const limits = extent ? { ...extent, storedBytes: Number.POSITIVE_INFINITY } : this.#limits;
      const items = await abortable(this.#gatherer.next(limits), signal);
      if (items.length === 0) {
        if (this.#closing.signal.aborted || queues.isClosed) return;
        continue;
      }
      const batch = await this.#batchOf(items);
      await abortable(queues.commit(), signal);
      if (queues.isClosed) return;
      const refusal = await this.#deliver(batch);
      queues.update({ batch: { id: batch.id, atMs: batch.atMs } });
      await this.#settle(items, refusal);
    }
  }

  get #limits(): Limits {
    const { Size, Bytes, Wait } = this.#destination.settings;
    return {
      messages: Size,
      bytes: Math.min(parseBytes(Bytes), this.#bytesMax),
      storedBytes: this.#context.outputBytesMax() * BUDGET_RATIO,
      waitMs: parseDuration(Wait),
    };
  }

  /** A batch keeps the last one's ID only if it has the same messages of the queue, and the same body. */
  async #batchOf(items: Item[]): Promise<Batch> {
    const { queues, random } = this.#context;
    const lines = items.map(({ line }) => line);
    const body = await abortable(bodyOf(lines, this.#destination.encoding), this.#closed.signal);
    const ends = [items[0], items.at(-1)].map((item) => [
      item?.entry.block.number,
      item?.entry.index,
    ]);
    const digest = createHash("sha256").update(JSON.stringify(ends)).update(body).digest("base64");
    const last = queues.record.batch;
    if (last?.extent?.digest === digest) return { id: last.id, atMs: last.atMs, body };
    const name = { id: random.uuid(), atMs: this.#timeOf(items, last?.atMs) };
    const extent = { messages: items.length, bytes: bytesOf(items), digest };
    queues.update({ batch: { ...name, extent } });
    return { ...name, body };
  }

  #timeOf([first]: Item[], lastMs = 0): number {
    const nowMs = Math.floor(this.#link.likelyMs());
    const queuedMs = Math.floor(first?.entry.message.atMs ?? 0);
    const atMs = isClockPlausible(queuedMs) ? Math.min(queuedMs, nowMs) : nowMs;
    const wasWrong = isClockPlausible(nowMs) && lastMs > nowMs + AHEAD_MS_MAX;
    return wasWrong ? atMs : Math.max(atMs, lastMs + 1);
  }

  /** Tries until the server confirms the batch, or refuses it for its content. */
  async #deliver(batch: Batch): Promise<Refusal | undefined> {
    const { clock, random, secrets } = this.#context;
    const { signal } = this.#closed;
    let same = { status: 0, times: 0 };
    for (let failures = 1; ; failures++) {
      await this.#whenWithinBudget();
      const startMs = clock.monotonicMs();
      try {
        await this.#destination.send(batch, { signal, stallFactor: this.#stallFactor });
        if (clock.monotonicMs() - startMs < QUICK_REQUEST_MS) this.#stallFactor = 1;
        return undefined;
      } catch (error) {
        signal.throwIfAborted();
        const failure = redactedFailure(failureOf(error), secrets);
        const { status = 0, retryAfterMs = 0 } = error instanceof ServerRefusal ? error : {};
        same = { status, times: status === same.status ? same.times + 1 : 1 };
        const isTooLarge = status === 413;
        if (isTooLarge || this.#destination.isFinal(status, same.times))
          return { failure, isTooLarge };
        // A buffer on the way may take the whole body, and pass it on with no sign of progress.
        if (failure.code === "TransferStalled")
          this.#stallFactor = Math.min(2 * this.#stallFactor, STALL_FACTOR_MAX);
        // One failure is often only a connection that the server had closed.
        if (failures > 1 || retryAfterMs > 0 || failure.code !== "TransferFailed")
          this.#warn(failure);
        const waitMs =
          jitteredMs(BACKOFF, failures, random) + Math.min(retryAfterMs, RETRY_AFTER_MS_MAX);
        await sleep(clock, waitMs, this.#closing.signal);
      }
    }
  }

  async #settle(items: Item[], refusal: Refusal | undefined): Promise<void> {
    const { confirm, refuse, counter, clock, random } = this.#context;
    counter.wait("output", undefined);
    if (!refusal) {
      for (const { entry } of items) confirm(entry);
      this.#bytesMax *= REGROWTH;
      this.#refusalsInARow = 0;
    } else if (refusal.isTooLarge && items.length > 1) {
      this.#bytesMax = bytesOf(items) / 2;
      this.#gatherer.putBack(items);
    } else {
      for (const { entry } of items) refuse(entry, refusal.failure);
      // A server that refuses everything must not turn a long backlog into failures at full speed.
      if (++this.#refusalsInARow < 2) return;
      const pauseMs = jitteredMs(BACKOFF, this.#refusalsInARow - 1, random);
      this.#warn(refusal.failure);
      await sleep(clock, pauseMs, this.#closing.signal);
      counter.wait("output", undefined);
    }
  }

  async #whenWithinBudget(): Promise<void> {
    const { meter } = this.#link;
    const reason = meter?.whyExhausted;
    if (!reason) return;
    this.#context.counter.wait("output", `the node ${reason}, so its output can't be sent`);
    await meter.whenAvailable(this.#closing.signal);
  }

  #warn({ message, hint }: Failure): void {
    const reason = `its output can't be sent. ${message.replace(/\.$/, "")}. ${hint}`;
    this.#context.counter.wait("output", reason.slice(0, REASON_LENGTH_MAX));
  }
}

function bytesOf(items: Item[]): number {
  return items.reduce((sum, { line }) => sum + line.length + 1, 0);
}
