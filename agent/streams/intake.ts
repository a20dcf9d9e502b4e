import { formatBytes } from "../../core/base/units.ts";
import { isSharedSubscription } from "../../core/model/net/topic-filters.ts";
import { type MqttSource, withProblem } from "../../core/model/trigger.ts";
import { Alarm, sleep } from "../../core/platform/clock.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable, deferred } from "../../core/platform/promises.ts";
import { STDIN_BYTES_MAX } from "../engines/engine.ts";
import type { Delivery } from "../site/publish-filter.ts";
import type { Session } from "../site/session.ts";
import type { SiteBroker } from "../site/site-broker.ts";
import { Acknowledgements } from "./acknowledgements.ts";
import { type Budget, UNCOMMITTED_BYTES_MAX } from "./budget.ts";
import type { Counter } from "./counter.ts";
import type { JobQueues } from "./job-queues.ts";

/** A full queue takes messages again at this fullness, so that it does not switch back and forth. */
const RESUME = { fullness: 0.75, checkIntervalMs: 500 };

/** A session that is being removed counts as empty after this long without a message. */
const LAST_MESSAGES = { quietMs: 1000, waitMsMax: 600_000 };

/** The number of a QoS 0 message. It comes before all others, so it counts as acknowledged. */
const NO_ACKNOWLEDGEMENT = -1;

/** What a source needs to add messages to a job's input queue. */
export interface QueueAccess {
  counter: Counter;
  queues: JobQueues;
  budget: Budget;
  dropsOldest(): boolean;
  countDrops(messages: number): void;
}

export interface IntakeOptions extends Platform, QueueAccess {
  /** Names the job's session on the site's broker. */
  clientKey: string;
  broker: Pick<SiteBroker, "openSession" | "removeSession"> | undefined;
}

/**
 * Moves messages from the job's session on the site's broker into its input queue. The intake keeps
 * running between executions, so that a restart or a rollout misses not even a QoS 0 message.
 */
export class Intake {
  readonly #options: IntakeOptions;
  readonly #acknowledgements: Acknowledgements;
  readonly #checkLimit: Alarm;
  #session: Session | undefined;
  #removal: { stop: AbortController; done: Promise<void> } | undefined;
  #isShared = false;
  #isClosed = false;
  #arrivals = 0;
  #backlog = Number.POSITIVE_INFINITY;
  /** What has arrived since the last commit began, and has not been handled. */
  #unstored = { messages: 0, bytes: 0 };

  constructor(options: IntakeOptions) {
    this.#options = options;
    this.#acknowledgements = new Acknowledgements(
      options.clock,
      () => void options.queues.commit(),
    );
    this.#checkLimit = new Alarm(options.clock);
  }

  async subscribe({ Topic, QoS, Backlog }: MqttSource): Promise<void> {
    const { queues } = this.#options;
    const isShared = isSharedSubscription(Topic);
    await this.#stopRemoval();
    // A session's expiry is set when it connects.
    if (this.#session && isShared !== this.#isShared) await this.#disconnect();
    if (this.#isClosed) return;
    // A cancelled removal may have left messages with the broker.
    if (!this.#checkLimit.isSet) this.#session?.redeliver();
    this.#backlog = Backlog;
    queues.input.blockMessagesMax = Backlog;
    const obsolete = (queues.record.filters ?? []).filter((filter) => filter !== Topic);
    queues.update({ filters: [...obsolete, Topic] });
    void queues.commit();
    const session = this.#openSession(isShared);
    session.subscribe({ filter: Topic, qos: QoS, obsolete }, () => {
      if (queues.record.filters?.length !== 1 || !queues.record.isSubscribed)
        queues.update({ filters: [Topic], isSubscribed: true });
    });
  }

  /** Called as a commit begins. Call the returned function once the commit is on disk. */
  beginCommit(): () => void {
    this.#unstored = { messages: 0, bytes: 0 };
    const acknowledge = this.#acknowledgements.beginCommit();
    return () => {
      acknowledge();
      this.#session?.resume();
    };
  }

  /** Stores and acknowledges what has arrived, and disconnects. The broker keeps the session. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#stopRemoval();
    await this.#disconnect();
  }

  /** Takes the session's last messages, and removes it. Resolves once that is done or cancelled. */
  removeSession(): Promise<void> {
    if (this.#removal) return this.#removal.done;
    const stop = new AbortController();
    if (this.#isClosed) stop.abort();
    const done = this.#remove(stop.signal).catch(() => {});
    this.#removal = { stop, done };
    return done;
  }

  #openSession(isShared: boolean): Session {
    const { broker, clientKey, counter } = this.#options;
    if (!broker) throw new Error("this node has no site broker");
    if (!this.#session) this.#isShared = isShared;
    this.#session ??= broker.openSession({
      clientKey,
      isShared,
      payloadBytesMax: STDIN_BYTES_MAX,
      onDelivery: (delivery) => this.#receive(delivery),
      onDial: () => this.#acknowledgements.reset(),
      onConnect: (isSessionPresent) => this.#onConnect(isSessionPresent),
      onState: (problem) => counter.wait("broker", problem),
    });
    return this.#session;
  }

  async #remove(signal: AbortSignal): Promise<void> {
    const { queues, broker, clientKey } = this.#options;
    const { filters } = queues.record;
    if (!filters || signal.aborted) return;
    queues.update({ isSubscribed: undefined });
    if (broker) {
      await this.#takeLastMessages(filters, signal);
      await abortable(this.#disconnect(), signal);
      await broker.removeSession(clientKey, signal);
    }
    queues.update({ filters: undefined });
  }

  async #takeLastMessages(obsolete: string[], signal: AbortSignal): Promise<void> {
    const { clock, counter, budget } = this.#options;
    await budget.checkDisk();
    signal.throwIfAborted();
    const session = this.#openSession(false);
    const unsubscribed = deferred();
    session.subscribe({ obsolete }, unsubscribed.resolve);
    await abortable(unsubscribed.promise, signal);
    this.#checkLimit.clear();
    counter.wait("queue", undefined);
    for (let waitedMs = 0; waitedMs < LAST_MESSAGES.waitMsMax; ) {
      const before = session.isReceiving ? this.#arrivals : undefined;
      await sleep(clock, LAST_MESSAGES.quietMs, signal);
      if (session.isReceiving) waitedMs += LAST_MESSAGES.quietMs;
      if (this.#acknowledgements.hasPending) continue;
      if (session.isReceiving && before === this.#arrivals) return;
      session.redeliver();
    }
  }

  async #stopRemoval(): Promise<void> {
    this.#removal?.stop.abort();
    await this.#removal?.done;
    this.#removal = undefined;
  }

  async #disconnect(): Promise<void> {
    const { queues, counter } = this.#options;
    const session = this.#session;
    this.#session = undefined;
    this.#checkLimit.clear();
    await queues.commit();
    await session?.close();
    if (!this.#session) for (const part of ["broker", "queue"]) counter.wait(part, undefined);
  }

  #onConnect(isSessionPresent: boolean): void {
    const { queues, counter, clock } = this.#options;
    if (isSessionPresent || !queues.record.isSubscribed) return;
    counter.count((stats) => ({ ...stats, lastSessionLossAtMs: clock.wallMs() }));
    queues.update({ isSubscribed: undefined });
  }

  /** Returns false if the message must stay with the broker. */
  #receive({ topic, payload, bytes, isRetained, acknowledge }: Delivery): boolean {
    const { queues, counter, clock, budget, countDrops } = this.#options;
    this.#arrivals++;
    if (!this.#session || this.#isFull()) {
      // A broker does not keep a QoS 0 message for later.
      if (!acknowledge && !isRetained) countDrops(1);
      return false;
    }
    const number = acknowledge ? this.#acknowledgements.add(acknowledge) : NO_ACKNOWLEDGEMENT;
    // A retained message is skipped, since it would fire again at each connection.
    if (isRetained) this.#acknowledgements.onHandled(number);
    // The session is about to be removed, so the broker can't keep this message either.
    else if (this.#removal && budget.isNodeFull) countDrops(1);
    else if (payload) this.#push(topic, payload, number);
    else {
      const problem = `The message has ${formatBytes(bytes)}, and the limit is ${formatBytes(STDIN_BYTES_MAX)}`;
      counter.count((stats) => withProblem(stats, clock.wallMs(), problem, topic));
      countDrops(1);
    }
    if (this.#unstored.messages >= this.#backlog) void queues.commit();
    return true;
  }

  #push(topic: string, payload: Buffer, number: number): void {
    const { queues, clock } = this.#options;
    const unstored = this.#unstored;
    const bytes = topic.length + payload.length;
    unstored.messages++;
    unstored.bytes += bytes;
    const onHandled = (): void => {
      unstored.messages--;
      unstored.bytes -= bytes;
      this.#acknowledgements.onHandled(number);
    };
    queues.input.push({ atMs: clock.wallMs(), topic, payload, onHandled });
    if (unstored.bytes < UNCOMMITTED_BYTES_MAX) return;
    this.#session?.pause();
    void queues.commit();
  }

  get #fullness(): number {
    return this.#options.dropsOldest() ? 0 : this.#options.budget.fullness;
  }

  #isFull(): boolean {
    if (this.#removal) return false;
    if (this.#checkLimit.isSet) return true;
    if (this.#fullness < 1) return false;
    this.#waitForSpace();
    return true;
  }

  #waitForSpace(): void {
    const { counter, budget } = this.#options;
    counter.wait("queue", `${budget.whyFull}, so new messages stay with the site's broker`);
    void budget.checkDisk();
    this.#checkLimit.set(RESUME.checkIntervalMs, () => {
      // Earlier messages must be acknowledged first, or the broker would send them again too.
      if (this.#acknowledgements.hasPending || this.#fullness > RESUME.fullness)
        return this.#waitForSpace();
      counter.wait("queue", undefined);
      this.#session?.redeliver();
    });
  }
}
