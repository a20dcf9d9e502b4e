import { messageOf } from "../../core/base/errors.ts";
import { Alarm } from "../../core/platform/clock.ts";
import { newTag } from "../../core/platform/ids.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { jitteredMs } from "../../core/platform/retry.ts";
import {
  CHANNEL_OF,
  type Desired,
  type DisconnectReason,
  decodeDown,
  encodeMessage,
  type Question,
  REDIAL_MS_MAX,
  type Up,
} from "../../core/protocol/messages.ts";
import { downTopic, upTopic } from "../../core/protocol/topics.ts";
import type { Connection, Dial } from "../../core/protocol/transport.ts";
import { PROTOCOL_VERSION, ProtocolMismatch } from "../../core/protocol/versions.ts";
import type { Journal } from "../store/journal.ts";
import type { Outbox } from "./outbox.ts";

const REDIAL_BACKOFF = { firstMs: 250, maxMs: REDIAL_MS_MAX };
const HELLO_BACKOFF = { firstMs: 4000, maxMs: 60_000 };

/** Only a session that lasted this long resets the backoff, so a flapping link can't spin. */
const STABLE_SESSION_MS = 30_000;

/** The approximate overhead that the topic, MQTT, TLS and TCP add to a message. */
const MESSAGE_OVERHEAD_BYTES = 180;

export interface LinkOptions extends Platform {
  dial: Dial;
  keyId: string;
  name: string;
  /** Asks for the node's status over HTTPS, and returns whether to dial. */
  checkIn?(): Promise<boolean>;
  journal: Pick<Journal, "incarnation" | "reincarnate">;
  outbox: Pick<Outbox, "lastSent">;
  hello(): Up;
  /** Receives each desired set that is newer than the last. The first one opens the session. */
  onDesired(desired: Desired): void;
  onQuestion(question: Question): void;
  onSession(isOpen: boolean): void;
  onFailure(): void;
  onBytes?(bytes: number): void;
}

/** The agent's session with the orchestrator. It reconnects until it is closed. */
export class Link {
  readonly #options: LinkOptions;
  readonly #retry: Alarm;
  #broker: Connection | undefined;
  #connection = "";
  #epoch = "";
  #revision = 0;
  #openedAtMs: number | undefined;
  #failures = 0;
  /** After a stable connection the agent simply redials. After any other it checks in first. */
  #wasStable = false;
  #isClosed = false;

  constructor(options: LinkOptions) {
    this.#options = options;
    this.#retry = new Alarm(options.clock);
  }

  open(): void {
    const { checkIn } = this.#options;
    if (!checkIn || this.#wasStable) {
      this.#dial();
      return;
    }
    void checkIn().then((mayDial) => {
      if (this.#isClosed) return;
      if (mayDial) this.#dial();
      else this.#tryLater();
    });
  }

  #dial(): void {
    const { dial, keyId, random } = this.#options;
    this.#wasStable = false;
    this.#connection = newTag(random);
    this.#epoch = "";
    this.#revision = 0;
    this.#broker = dial({
      subscription: downTopic(keyId),
      will: this.#publication({ type: "offline" }),
      onOpen: () => this.#sendHello(1),
      onMessage: ({ payload }) => this.#receive(payload),
      onClose: (reason) => this.redial(reason),
    });
  }

  send(message: Up): void {
    const { topic, payload } = this.#publication(message);
    if (this.#broker) this.#options.onBytes?.(payload.length + MESSAGE_OVERHEAD_BYTES);
    this.#broker?.publish(topic, payload, { retain: message.type === "hello" });
  }

  async close(farewell: DisconnectReason): Promise<void> {
    this.#isClosed = true;
    this.send({ type: "offline", farewell });
    const broker = this.#broker;
    this.#broker = undefined;
    this.#endSession();
    await broker?.close();
  }

  #publication(message: Up): { topic: string; payload: string } {
    const { keyId, journal } = this.#options;
    const envelope = {
      v: PROTOCOL_VERSION,
      connection: this.#connection,
      epoch: this.#epoch,
      incarnation: journal.incarnation,
    };
    return {
      topic: upTopic(keyId, CHANNEL_OF[message.type]),
      payload: encodeMessage(envelope, message),
    };
  }

  #sendHello(attempt: number): void {
    const { hello, random } = this.#options;
    this.#retry.set(jitteredMs(HELLO_BACKOFF, attempt, random), () => this.#sendHello(attempt + 1));
    this.send(hello());
  }

  #receive(payload: string): void {
    const { logger, clock, journal, outbox, onDesired, onSession } = this.#options;
    this.#options.onBytes?.(payload.length + MESSAGE_OVERHEAD_BYTES);
    let message: ReturnType<typeof decodeDown>;
    try {
      message = decodeDown(payload);
    } catch (error) {
      if (error instanceof ProtocolMismatch && this.#broker) this.#checkInAndRedial(error.message);
      else logger.warn({ error: messageOf(error) }, "Ignored a message");
      return;
    }
    if (!this.#broker) return;
    if (message.type === "dismissed") {
      if (message.connection === this.#connection)
        this.#checkInAndRedial("this node is not a member");
      return;
    }

    // Revisions compare only within an epoch, so a new epoch needs a connection that the old
    // orchestrator can't know. A hello on this one would make the node appear to flap.
    const isOurs = message.connection === this.#connection;
    if (isOurs && this.#epoch !== "" && message.epoch !== this.#epoch) {
      // Otherwise the orchestrator would delay the check-in to ask this connection about a clone.
      this.send({ type: "offline", farewell: "moved" });
      this.redial("another orchestrator took over");
      return;
    }
    // The orchestrator has no session for this connection, or has resumed an older one.
    if (message.type === "resync" || !isOurs) {
      if (this.#openedAtMs === undefined) return;
      this.#endSession();
      this.#sendHello(1);
      return;
    }
    if ("inquiryId" in message) {
      this.#options.onQuestion(message);
      return;
    }
    // A newer orchestrator may send unknown types.
    if (message.type !== "desired" && message.type !== "superseded") return;
    // A store restored from a backup has forgotten runs, and would reuse report numbers.
    if (message.type === "superseded" || message.acked > outbox.lastSent) {
      journal.reincarnate();
      this.redial("this node's store is an older copy");
      return;
    }
    if (message.name !== this.#options.name) {
      this.#checkInAndRedial("this node has a new name");
      return;
    }
    if (message.revision <= this.#revision) return;

    this.#epoch = message.epoch;
    this.#revision = message.revision;
    onDesired(message);
    if (this.#openedAtMs !== undefined) return;
    this.#openedAtMs = clock.monotonicMs();
    this.#retry.clear();
    logger.info({}, "Connected to the orchestrator");
    onSession(true);
  }

  #endSession(): void {
    this.#retry.clear();
    if (this.#openedAtMs === undefined) return;
    this.#wasStable = this.#options.clock.monotonicMs() - this.#openedAtMs >= STABLE_SESSION_MS;
    if (this.#wasStable) this.#failures = 0;
    this.#openedAtMs = undefined;
    this.#options.onSession(false);
  }

  /** Drops the connection, if there is one, and dials after a backoff. */
  redial(reason: string): void {
    void this.#broker?.close();
    this.#broker = undefined;
    this.#endSession();
    this.#options.logger.warn(
      { reason, retryInMs: this.#tryLater() },
      "No link to the orchestrator",
    );
  }

  #checkInAndRedial(reason: string): void {
    this.redial(reason);
    this.#wasStable = false;
  }

  #tryLater(): number {
    const delayMs = Math.round(jitteredMs(REDIAL_BACKOFF, ++this.#failures, this.#options.random));
    this.#retry.set(delayMs, () => this.open());
    this.#options.onFailure();
    return delayMs;
  }
}
