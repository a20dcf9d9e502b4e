import type { Duplex } from "node:stream";
import { MqttClient, ReasonCodes } from "mqtt";
import { formatDuration } from "../../core/base/duration.ts";
import { messageOf } from "../../core/base/errors.ts";
import type { Endpoint } from "./endpoint.ts";
import type { Ending } from "./hang-ups.ts";
import { PublishWriter } from "./publish-writer.ts";
import { clientIdFor, followChoice } from "./site-client.ts";
import type { VersionChoice } from "./version-choice.ts";

const KEEPALIVE_SECONDS = { usual: 60, max: 1200 };
/** A link that is slower than this counts as dead. */
const BYTES_PER_MS_MIN = 1;
const CHECKS_PER_STALL = 4;
/** The reasons for a DISCONNECT that blame a packet: its form, topic, size, Retain or QoS. */
const PACKET_FAULTS = [0x81, 0x82, 0x87, 0x90, 0x95, 0x99, 0x9a, 0x9b];

export interface ConnectionEnd {
  ending: Ending;
  cause: string;
}

export interface OutletConnectionOptions {
  endpoint: Endpoint;
  choice: VersionChoice;
  /** The size of the oldest message that has no answer yet. */
  unansweredBytes(): number | undefined;
  /** The size of the first message, which may take longer to send than the usual keepalive. */
  firstBytes: number;
  onConnect(): void;
  onPuback(id: number, reasonCode: number): void;
}

/** One connection of an outlet. MQTT.js logs in and sends pings, and `writer` sends the messages. */
export class OutletConnection {
  readonly writer: PublishWriter;
  readonly ended: Promise<ConnectionEnd>;
  /** Present once the broker has accepted the connection. */
  accepted: { receiveMaximum: number; packetBytesMax: number; roundTripMs: number } | undefined;
  readonly #options: OutletConnectionOptions;
  readonly #client: MqttClient;
  #end: ConnectionEnd | undefined;
  #hasAnswer = false;
  #silentMs = 0;

  constructor(socket: Duplex, options: OutletConnectionOptions) {
    const { endpoint, choice, firstBytes, onConnect } = options;
    this.#options = options;
    const protocolVersion = choice.next();
    choice.onReached();
    this.writer = new PublishWriter(socket, {
      isVersion5: protocolVersion === 5,
      onPuback: (id, reasonCode) => this.answer(id, reasonCode),
      onDisconnect: (code) =>
        this.end(
          `it disconnects: ${reasonFor(code)}`,
          PACKET_FAULTS.includes(code) ? "refused" : "other",
        ),
    });
    const startMs = performance.now();
    // A ping can't overtake a message, and must be answered within half the keepalive.
    const keepalive = KEEPALIVE_SECONDS.usual + Math.floor(firstBytes / BYTES_PER_MS_MIN / 1000);
    this.#client = new MqttClient(() => this.writer, {
      ...endpoint.login,
      protocolVersion,
      clientId: clientIdFor(),
      keepalive: Math.min(keepalive, KEEPALIVE_SECONDS.max),
      connectTimeout: endpoint.stallMs,
      reconnectPeriod: 0,
      writeCache: false,
    });
    followChoice(this.#client, choice, () => this.end("it is asked for MQTT 5 again"));
    this.writer.on("error", (error) => this.end(messageOf(error), "cut"));
    this.#client.on("error", (error) => {
      if (!this.writer.errored) this.end(messageOf(error));
    });
    this.#client.on("connect", ({ properties }) => {
      if (this.#end) return;
      this.accepted = {
        receiveMaximum: properties?.receiveMaximum || Number.POSITIVE_INFINITY,
        packetBytesMax: properties?.maximumPacketSize || Number.POSITIVE_INFINITY,
        roundTripMs: performance.now() - startMs,
      };
      onConnect();
    });
    const intervalMs =
      Math.min(endpoint.stallMs, 1000 * KEEPALIVE_SECONDS.usual) / CHECKS_PER_STALL;
    const watch = setInterval(() => this.#checkProgress(intervalMs), intervalMs);
    this.ended = new Promise((resolve) =>
      this.writer.once("close", () => {
        clearInterval(watch);
        this.#end ??= { ending: "cut", cause: "the connection closed" };
        this.#client.end(true);
        resolve(this.#end);
      }),
    );
  }

  get isOpen(): boolean {
    return this.accepted !== undefined && !this.#end;
  }

  /** Takes a PUBACK, or the end of a write in place of one at QoS 0. */
  answer(id: number, reasonCode: number): void {
    this.#hasAnswer = true;
    if (!this.#end) this.#options.onPuback(id, reasonCode);
  }

  end(cause: string, ending: Ending = "other"): void {
    this.#end ??= { ending, cause };
    this.writer.destroy();
  }

  /** A link that drops packets silently would otherwise be noticed only by the next ping. */
  #checkProgress(intervalMs: number): void {
    const bytes = this.#options.unansweredBytes();
    if (this.#hasAnswer) this.#client.reschedulePing();
    this.#silentMs = this.#hasAnswer || bytes === undefined ? 0 : this.#silentMs + intervalMs;
    this.#hasAnswer = false;
    const { stallMs } = this.#options.endpoint;
    if (this.#silentMs > stallMs + (bytes ?? 0) / BYTES_PER_MS_MIN)
      this.end(`it has confirmed nothing for ${formatDuration(stallMs)}`);
  }
}

export function reasonFor(code: number): string {
  return (ReasonCodes as Record<number, string>)[code] ?? `Reason code ${code}`;
}
