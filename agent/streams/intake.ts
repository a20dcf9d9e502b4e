import { formatBytes } from "../../core/model/resources.ts";
import { type MqttTrigger, type Tally, withProblem } from "../../core/model/trigger.ts";
import { Alarm } from "../../core/platform/clock.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { STDIN_BYTES_MAX } from "../engines/engine.ts";
import type { Delivery, Session } from "../site/session.ts";
import type { SiteBroker } from "../site/site-broker.ts";
import { Acknowledgements } from "./acknowledgements.ts";
import type { JobQueues } from "./job-queues.ts";

/** A full queue takes messages again at this fullness, so that it does not switch back and forth. */
const RESUME = { fullness: 0.75, checkIntervalMs: 500 };

/** A job's tally on this node. */
export interface Counter {
  tally(): Tally;
  count(change: (tally: Tally) => Tally): void;
  /** Says why one part of the trigger waits, or with nothing that it no longer does. */
  wait(part: string, reason: string | undefined): void;
}

export interface IntakeOptions extends Platform {
  /** The ID of the job's session on the site's broker. */
  clientId: string;
  broker: Pick<SiteBroker, "openSession" | "removeSession"> | undefined;
  counter: Counter;
  queues: JobQueues;
  uncommittedBytesMax: number;
  /** 1 or more when the disk budget is used up. */
  fullness(): number;
  whyFull(): string;
  checkDisk(): Promise<void>;
  countDrops(messages: number): void;
}

/**
 * Moves messages from the job's session on the site's broker into its input queue. It goes on
 * between the job's executions, so that a restart or a rollout misses no QoS 0 message either.
 */
export class Intake {
  readonly #options: IntakeOptions;
  readonly #acknowledgements: Acknowledgements;
  readonly #checkRoom: Alarm;
  #session: Session | undefined;
  #removal: { stop: AbortController; done: Promise<void> } | undefined;
  #backlog = 1;
  /** What has arrived since the last commit began, and has not been handled. */
  #unstored = { messages: 0, bytes: 0 };

  constructor(options: IntakeOptions) {
    this.#options = options;
    this.#acknowledgements = new Acknowledgements(
      options.clock,
      () => void options.queues.commit(),
    );
    this.#checkRoom = new Alarm(options.clock);
  }

  async subscribe({ Topic, QoS, Backlog }: MqttTrigger["MQTT"]): Promise<void> {
    const { queues, broker, clientId, counter } = this.#options;
    if (!broker) throw new Error("this node has no site broker");
    await this.#stopRemoval();
    this.#backlog = Backlog;
    queues.input.blockMessagesMax = Backlog;
    const obsolete = (queues.record.filters ?? []).filter((filter) => filter !== Topic);
    queues.update({ filters: [...obsolete, Topic] });
    void queues.commit();
    this.#session ??= broker.openSession({
      clientId,
      payloadBytesMax: STDIN_BYTES_MAX,
      onDelivery: (delivery) => this.#receive(delivery),
      onDial: () => this.#acknowledgements.reset(),
      onConnect: (isSessionPresent) => this.#onConnect(isSessionPresent),
      onState: (problem) => counter.wait("broker", problem),
    });
    this.#session.subscribe({ filter: Topic, qos: QoS, obsolete }, () => {
      if (queues.record.filters?.length !== 1 || !queues.record.isSubscribed)
        queues.update({ filters: [Topic], isSubscribed: true });
    });
  }

  /** For a commit that begins now. The result is to be called once that is on disk. */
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
    await this.#stopRemoval();
    await this.#disconnect();
  }

  /** Has the broker forget the session. Resolves once it has, or the attempt has been called off. */
  removeSession(): Promise<void> {
    if (this.#removal) return this.#removal.done;
    const stop = new AbortController();
    const done = this.#remove(stop.signal).catch(() => {});
    this.#removal = { stop, done };
    return done;
  }

  async #remove(signal: AbortSignal): Promise<void> {
    const { queues, broker, clientId } = this.#options;
    if (!queues.record.filters) return;
    queues.update({ isSubscribed: undefined });
    await this.#disconnect();
    await broker?.removeSession(clientId, signal);
    queues.update({ filters: undefined });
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
    this.#checkRoom.clear();
    await queues.commit();
    await session?.close();
    this.#acknowledgements.reset();
    for (const part of ["broker", "queue"]) counter.wait(part, undefined);
  }

  #onConnect(isSessionPresent: boolean): void {
    const { queues, counter, clock } = this.#options;
    if (isSessionPresent || !queues.record.isSubscribed) return;
    counter.count((tally) => ({ ...tally, lastSessionLossAtMs: clock.wallMs() }));
    queues.update({ isSubscribed: undefined });
  }

  /** Answers false if the message must stay with the broker. */
  #receive({ topic, payload, bytes, isRetained, acknowledge }: Delivery): boolean {
    const { queues, counter, clock, countDrops } = this.#options;
    if (!this.#session || this.#isFull()) {
      // A broker does not keep a QoS 0 message for later.
      if (!acknowledge && !isRetained) countDrops(1);
      return false;
    }
    const onHandled = acknowledge && this.#acknowledgements.add(acknowledge);
    // What a broker has retained would fire again at each connection.
    if (isRetained) onHandled?.();
    else if (payload) this.#push(topic, payload, onHandled);
    else {
      const problem = `The message has ${formatBytes(bytes)}, and the limit is ${formatBytes(STDIN_BYTES_MAX)}`;
      counter.count((tally) => withProblem(tally, clock.wallMs(), problem, topic));
      countDrops(1);
    }
    if (this.#unstored.messages >= this.#backlog) void queues.commit();
    return true;
  }

  #push(topic: string, payload: Buffer, acknowledge: (() => void) | undefined): void {
    const { queues, clock, uncommittedBytesMax } = this.#options;
    const unstored = this.#unstored;
    const bytes = topic.length + payload.length;
    unstored.messages++;
    unstored.bytes += bytes;
    const onHandled = (): void => {
      unstored.messages--;
      unstored.bytes -= bytes;
      acknowledge?.();
    };
    queues.input.push({ atMs: clock.wallMs(), topic, payload, onHandled });
    if (unstored.bytes < uncommittedBytesMax) return;
    this.#session?.pause();
    void queues.commit();
  }

  #isFull(): boolean {
    if (this.#checkRoom.isSet) return true;
    if (this.#options.fullness() < 1) return false;
    this.#waitForRoom();
    return true;
  }

  #waitForRoom(): void {
    const { counter, whyFull, fullness, checkDisk } = this.#options;
    counter.wait("queue", whyFull());
    void checkDisk();
    this.#checkRoom.set(RESUME.checkIntervalMs, () => {
      // What arrived before must be acknowledged first, or the broker would send it again too.
      if (this.#acknowledgements.hasPending || fullness() > RESUME.fullness)
        return this.#waitForRoom();
      counter.wait("queue", undefined);
      this.#session?.redeliver();
    });
  }
}
