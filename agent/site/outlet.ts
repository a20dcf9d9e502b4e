import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../core/base/errors.ts";
import { type Failure, failure, RunError } from "../../core/base/failure.ts";
import { formatBytes, MiB } from "../../core/base/units.ts";
import { whyNotPublished } from "../../core/model/net/topic-limits.ts";
import type { MqttPublisherParams } from "../../core/model/trigger.ts";
import { abortable, deferred } from "../../core/platform/promises.ts";
import type { Endpoint } from "./endpoint.ts";
import { HangUps } from "./hang-ups.ts";
import { type ConnectionEnd, OutletConnection, reasonFor } from "./outlet-connection.ts";
import type { Publish } from "./publish-writer.ts";
import { VersionChoice } from "./version-choice.ts";

/** What may be unconfirmed at once. A lost connection has at most this much sent twice. */
const WINDOW = { messagesMax: 1000, bytesMax: MiB };
/** An outlet takes this many messages even while the broker takes fewer. */
const HELD_MESSAGES_MIN = 64;
const TOPIC_CACHE = { entriesMax: 1000, lengthMax: 256 };
const PACKET_ID_MAX = 65_535;
const FIRST_ERROR_CODE = 0x80;
/** The broker will take the message later. */
const QUOTA_EXCEEDED = 0x97;

export type Delivering = Pick<MqttPublisherParams, "QoS" | "Retain">;

export interface Sending {
  /** Cancels the message, unless it has been sent. */
  signal?: AbortSignal;
  onRetry?(error: unknown): void;
}

interface Message extends Publish {
  onSettled(refusal: Failure | undefined): void;
  sending: Sending | undefined;
  /** Present once a connection has ended while this was its oldest unconfirmed message. */
  hangUps: HangUps | undefined;
}

/** Sends messages to a broker in order, and again after a lost connection. */
export class Outlet {
  readonly #endpoint: Endpoint;
  readonly #onState: (problem: string | undefined) => void;
  readonly #closing = new AbortController();
  /** Topics that are known to be valid, in UTF-8. */
  readonly #topics = new Map<string, Buffer>();
  /** Both hold their messages oldest first. The key is the packet ID. */
  readonly #inFlight = new Map<number, Message>();
  #waiting: Message[] = [];
  #heldBytes = 0;
  #connection: OutletConnection | undefined;
  #window = 0;
  #lastId = 0;
  #isFlushDue = false;
  #idleTimer: ReturnType<typeof setTimeout> | undefined;
  #lastWriteMs = 0;
  #failures = 0;

  constructor(endpoint: Endpoint, onState: (problem: string | undefined) => void) {
    this.#endpoint = endpoint;
    this.#onState = onState;
    setMaxListeners(0, this.#closing.signal);
    void this.#keepConnected();
  }

  get isConnected(): boolean {
    return this.#connection?.isOpen ?? false;
  }

  /** Whether it should be given another message, rather than leave that in the caller's queue. */
  get hasSpace(): boolean {
    const held = this.#inFlight.size + this.#waiting.length;
    return (held < this.#window || held < HELD_MESSAGES_MIN) && this.#heldBytes < WINDOW.bytesMax;
  }

  /**
   * Calls `onSettled` once the broker has the message or has refused it, however long that takes,
   * unless the outlet is closed first. If the topic is invalid, it returns the refusal instead.
   */
  add(
    topicText: string,
    payload: Buffer,
    { QoS: qos, Retain: isRetained }: Delivering,
    onSettled: Message["onSettled"],
    sending?: Sending,
  ): Failure | undefined {
    const topic = this.#topics.get(topicText) ?? this.#encode(topicText);
    if (!Buffer.isBuffer(topic)) return topic;
    const hangUps = undefined;
    this.#waiting.push({ topic, payload, qos, isRetained, id: 0, onSettled, sending, hangUps });
    this.#heldBytes += topic.length + payload.length;
    this.#flushSoon();
    return undefined;
  }

  /**
   * Resolves once the broker has the message, however long that takes.
   * @throws a `RunError` if the broker refuses it.
   */
  async send(
    topic: string,
    payload: Buffer,
    how: Delivering,
    sending: Sending = {},
  ): Promise<void> {
    const { promise, resolve } = deferred<Failure | undefined>();
    const settled = abortable(promise, this.#closing.signal);
    const invalid = this.add(topic, payload, how, resolve, sending);
    if (invalid) resolve(invalid);
    const refusal = await (sending.signal ? abortable(settled, sending.signal) : settled).finally(
      () => this.#cancel(sending),
    );
    if (refusal) throw RunError.from(refusal);
  }

  close(): void {
    this.#closing.abort(
      new RunError(
        "UploadFailed",
        `The job stopped before ${this.#endpoint.name} had taken its message`,
        "Check that the broker runs.",
      ),
    );
    this.#connection?.end("the outlet is closed");
  }

  #encode(topic: string): Buffer | Failure {
    const problem = whyNotPublished(topic);
    if (problem)
      return failure(
        "RequestRefused",
        `Its output was not sent, since the topic for it ${problem}`,
        "Narrow the trigger's Topic, or change the publisher's.",
      );
    const bytes = Buffer.from(topic);
    if (this.#topics.size >= TOPIC_CACHE.entriesMax) this.#topics.clear();
    if (topic.length <= TOPIC_CACHE.lengthMax) this.#topics.set(topic, bytes);
    return bytes;
  }

  #cancel(sending: Sending): void {
    const index = this.#waiting.findIndex((message) => message.sending === sending);
    const [cancelled] = index < 0 ? [] : this.#waiting.splice(index, 1);
    if (cancelled) this.#settle(cancelled, undefined);
  }

  async #keepConnected(): Promise<void> {
    const { name, retryMs, whyPaused } = this.#endpoint;
    const { signal } = this.#closing;
    const choice = new VersionChoice();
    while (!signal.aborted) {
      const cause = whyPaused?.() ?? (await this.#connectOnce(choice).catch(messageOf));
      if (signal.aborted) return;
      const problem = whyPaused?.() ?? `${name} is out of reach: ${cause}`;
      this.#onState(problem);
      for (const { sending } of this.#waiting)
        sending?.onRetry?.(new RunError("TransferFailed", problem, "Check that the broker runs."));
      await sleep(retryMs(++this.#failures), undefined, { signal }).catch(() => {});
    }
  }

  /** Returns the cause once the connection has ended. */
  async #connectOnce(choice: VersionChoice): Promise<string> {
    const endpoint = this.#endpoint;
    const { signal } = this.#closing;
    const socket = await endpoint.open(signal);
    const connection = new OutletConnection(socket, {
      endpoint,
      choice,
      firstBytes: this.#waiting[0]?.payload.length ?? 0,
      unansweredBytes: () => this.#oldestInFlight?.payload.length,
      onConnect: () => this.#onConnect(),
      onPuback: (id, reasonCode) => this.#onPuback(id, reasonCode),
    });
    this.#connection = connection;
    if (signal.aborted) this.close();
    const end = await connection.ended;
    clearTimeout(this.#idleTimer);
    this.#idleTimer = this.#connection = undefined;
    this.#window = 0;
    if (connection.accepted && !signal.aborted) this.#requeue(end, connection.accepted.roundTripMs);
    return end.cause;
  }

  get #oldestInFlight(): Message | undefined {
    return this.#inFlight.values().next().value;
  }

  #onConnect(): void {
    const { receiveMaximum = 0, roundTripMs = 0 } = this.#connection?.accepted ?? {};
    this.#window = Math.min(receiveMaximum, WINDOW.messagesMax);
    this.#onState(undefined);
    const [first] = this.#waiting;
    if (!first) this.#failures = 0;
    const idleMs = first?.hangUps?.idleMs(roundTripMs);
    if (idleMs)
      this.#idleTimer = setTimeout(() => {
        this.#idleTimer = undefined;
        this.#flush();
      }, idleMs);
    this.#flush();
  }

  /** Messages that are added or confirmed in one turn of the event loop share a write. */
  #flushSoon(): void {
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    queueMicrotask(this.#flush);
  }

  readonly #flush = (): void => {
    this.#isFlushDue = false;
    const connection = this.#connection;
    const inFlight = this.#inFlight;
    if (!connection?.isOpen || this.#idleTimer || this.#waiting.length === 0) return;
    const pause = this.#endpoint.whyPaused?.();
    if (pause && inFlight.size === 0) connection.end(pause);
    // A message that may have caused a disconnect is sent alone, to see whether it does again.
    if (pause || this.#oldestInFlight?.hangUps) return;
    const count = this.#waiting[0]?.hangUps ? 1 : this.#window - inFlight.size;
    if (count > 0) this.#write(connection, this.#waiting.splice(0, count));
  };

  #write({ writer, accepted }: OutletConnection, messages: Message[]): void {
    const packetBytesMax = accepted?.packetBytesMax ?? 0;
    const inFlight = this.#inFlight;
    const sent: Message[] = [];
    let bytes = 0;
    let hasQos0 = false;
    for (const message of messages) {
      const packetBytes = writer.packetBytesOf(message);
      if (packetBytes > packetBytesMax) {
        const limit = `Its Maximum Packet Size is ${formatBytes(packetBytesMax)}`;
        this.#settle(message, this.#refusal(message, limit));
        continue;
      }
      do this.#lastId = (this.#lastId % PACKET_ID_MAX) + 1;
      while (inFlight.has(this.#lastId));
      message.id = this.#lastId;
      inFlight.set(message.id, message);
      sent.push(message);
      bytes += packetBytes;
      hasQos0 ||= message.qos === 0;
    }
    this.#lastWriteMs = performance.now();
    const confirmQos0 = (error?: Error | null): void => {
      if (error || writer.destroyed) return;
      for (const { id, qos } of sent) if (qos === 0) this.#connection?.answer(id, 0);
    };
    if (sent.length > 0) writer.publish(sent, bytes, hasQos0 ? confirmQos0 : undefined);
  }

  #onPuback(id: number, reasonCode: number): void {
    const message = this.#inFlight.get(id);
    if (!message) return;
    if (reasonCode === QUOTA_EXCEEDED) {
      this.#connection?.end(`it takes no more for now: ${reasonFor(reasonCode)}`);
      return;
    }
    this.#inFlight.delete(id);
    this.#failures = 0;
    const isRefused = reasonCode >= FIRST_ERROR_CODE;
    this.#settle(message, isRefused ? this.#refusal(message, reasonFor(reasonCode)) : undefined);
  }

  #settle(message: Message, refusal: Failure | undefined): void {
    this.#heldBytes -= message.topic.length + message.payload.length;
    this.#flushSoon();
    message.onSettled(refusal);
  }

  #requeue({ ending }: ConnectionEnd, roundTripMs: number): void {
    const { name, isNear } = this.#endpoint;
    const afterMs = this.#inFlight.size > 0 ? performance.now() - this.#lastWriteMs : undefined;
    const all = [...this.#inFlight.values(), ...this.#waiting];
    this.#inFlight.clear();
    this.#waiting = all;
    for (const { sending } of all.filter(({ sending }) => sending?.signal?.aborted))
      if (sending) this.#cancel(sending);
    const [oldest] = all;
    if (!oldest || (afterMs === undefined && !oldest.hangUps)) return;
    oldest.hangUps ??= new HangUps(isNear);
    const isRefused = oldest.hangUps.add(ending, afterMs, roundTripMs);
    // The broker is there, so a long wait would only hold up the other messages.
    if (oldest.hangUps.isOnTrial) this.#failures = 0;
    if (!isRefused) return;
    all.shift();
    this.#settle(
      oldest,
      failure(
        "RequestRefused",
        `${capitalised(name)} hangs up on a message of ${formatBytes(oldest.payload.length)} to ${oldest.topic}`,
        "See its log. It may limit the size of a message, its QoS, Retain, or who may publish there.",
      ),
    );
  }

  #refusal({ topic }: Message, reason: string): Failure {
    return failure(
      "RequestRefused",
      `${capitalised(this.#endpoint.name)} refuses a message to ${topic}. ${reason}`,
      "See its log, and its rules on who may publish there.",
    );
  }
}

function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
