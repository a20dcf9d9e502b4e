import type { MqttClient } from "mqtt";
import { RunError } from "../../core/base/failure.ts";
import { formatBytes } from "../../core/base/units.ts";
import { whyNotPublished } from "../../core/model/net/topic-limits.ts";
import type { MqttPublisherParams } from "../../core/model/trigger.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import { abortable, type Deferred, deferred } from "../../core/platform/promises.ts";
import { whenOutOfReach } from "./site-client.ts";

/** In MQTT 3.1.1 a broker refuses a message by disconnecting. Endless retries would block the rest. */
const DISCONNECTS_MAX = 3;

export interface Sending {
  /** Cancels the message, unless it has been sent. */
  signal?: AbortSignal;
  onRetry?(error: unknown): void;
}

interface Message extends Sending {
  topic: string;
  payload: Buffer;
  params: Pick<MqttPublisherParams, "QoS" | "Retain">;
  confirmed: Deferred;
  isSent?: boolean;
  disconnects: number;
}

/** Sends messages to the site's broker in order, and again after a lost connection. */
export class Outlet {
  readonly #client: MqttClient;
  readonly #watch: Closable;
  /** Oldest first. */
  readonly #unconfirmed = new Set<Message>();
  /** How many unconfirmed messages the broker accepts. */
  #window = Number.POSITIVE_INFINITY;

  constructor(client: MqttClient, onState: (problem: string | undefined) => void) {
    this.#client = client;
    client.on("connect", ({ properties }) => {
      this.#window = properties?.receiveMaximum ?? Number.POSITIVE_INFINITY;
      onState(undefined);
      this.#sendWaiting();
    });
    this.#watch = whenOutOfReach(client, (problem) => {
      onState(problem);
      this.#requeue(problem);
    });
  }

  get isConnected(): boolean {
    return this.#client.connected;
  }

  /**
   * Resolves once the broker has the message, however long that takes.
   * @throws a `RunError` if the broker refuses it.
   */
  async send(
    topic: string,
    payload: Buffer,
    params: Message["params"],
    sending: Sending = {},
  ): Promise<void> {
    // If a topic is too long, MQTT.js throws with half a packet written.
    const problem = whyNotPublished(topic);
    if (problem)
      throw new RunError(
        "RequestRefused",
        `Its output was not sent, since the topic for it ${problem}`,
        "Narrow the trigger's Topic, or change the publisher's.",
      );
    const confirmed = deferred();
    const message: Message = { ...sending, topic, payload, params, confirmed, disconnects: 0 };
    this.#unconfirmed.add(message);
    this.#sendWaiting();
    const { signal } = sending;
    return (signal ? abortable(confirmed.promise, signal) : confirmed.promise).finally(() => {
      this.#unconfirmed.delete(message);
      this.#sendWaiting();
    });
  }

  close(): void {
    void this.#watch.close();
    this.#client.end(true);
    for (const { confirmed } of this.#unconfirmed)
      confirmed.reject(
        new RunError(
          "UploadFailed",
          "The job stopped before the site's broker had taken its message",
          "Check that the broker runs.",
        ),
      );
    this.#unconfirmed.clear();
  }

  #sendWaiting(): void {
    if (!this.isConnected) return;
    let inFlight = 0;
    for (const message of this.#unconfirmed) {
      if (inFlight++ === this.#window) return;
      const { topic, payload, params, confirmed } = message;
      if (!message.isSent) {
        message.isSent = true;
        const options = { qos: params.QoS, retain: params.Retain };
        this.#client.publish(topic, payload, options, (error) => {
          if (!error) confirmed.resolve();
          // Other errors come from a lost connection, after which the message is sent again.
          else if (this.isConnected && !this.#client.disconnecting)
            confirmed.reject(refusal(topic, error));
        });
      }
      // A message that may have caused a disconnect is sent alone, to see whether it does again.
      if (message.disconnects > 0) return;
    }
  }

  #requeue(problem: string): void {
    for (const id of Object.keys(this.#client.outgoing))
      this.#client.removeOutgoingMessage(Number(id));
    const [oldest] = this.#unconfirmed;
    if (oldest?.isSent && ++oldest.disconnects >= DISCONNECTS_MAX) {
      this.#unconfirmed.delete(oldest);
      oldest.confirmed.reject(
        new RunError(
          "RequestRefused",
          `The site's broker hangs up on a message of ${formatBytes(oldest.payload.length)} to ${oldest.topic}`,
          "See its log. It may limit the size of a message, its QoS, Retain, or who may publish there.",
        ),
      );
    }
    for (const message of this.#unconfirmed) {
      message.isSent = false;
      message.onRetry?.(new RunError("TransferFailed", problem, "Check that the broker runs."));
    }
  }
}

function refusal(topic: string, { message }: Error): RunError {
  return new RunError(
    "RequestRefused",
    `The site's broker refuses a message to ${topic}. ${message}`,
    "See its log, and its rules on who may publish there.",
  );
}
