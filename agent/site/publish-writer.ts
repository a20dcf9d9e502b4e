import type { Duplex } from "node:stream";
import { KiB } from "../../core/base/units.ts";
import { PacketFilter, readLength, uint16At } from "./packet-filter.ts";

const PUBLISH_HEADER = 0x30;
const PUBACK = 4;
const DISCONNECT = 14;
/** A connection that only publishes is sent no large packet. */
const ANSWER_BYTES_MAX = 256 * KiB;

export interface Publish {
  /** In UTF-8. */
  topic: Buffer;
  payload: Buffer;
  qos: 0 | 1;
  isRetained: boolean;
  /** It is not sent at QoS 0. */
  id: number;
}

export interface PublishWriterOptions {
  isVersion5: boolean;
  /** A reason code of 0x80 or more is a refusal. */
  onPuback(id: number, reasonCode: number): void;
  /** MQTT.js would not see a DISCONNECT that comes together with the end of the connection. */
  onDisconnect(reasonCode: number): void;
}

/** Writes many messages at once, and extracts their acknowledgements. */
export class PublishWriter extends PacketFilter {
  readonly #options: PublishWriterOptions;
  /** MQTT 5 has a byte for the length of a message's properties. */
  readonly #propertyBytes: number;

  constructor(socket: Duplex, options: PublishWriterOptions) {
    super(socket);
    this.#options = options;
    this.#propertyBytes = options.isVersion5 ? 1 : 0;
  }

  packetBytesOf(message: Publish): number {
    const length = this.#lengthOf(message);
    return length + (length < 0x80 ? 2 : length < 0x4000 ? 3 : length < 0x20_0000 ? 4 : 5);
  }

  /** `bytes` is the sum of the messages' `packetBytesOf`. */
  publish(messages: Publish[], bytes: number, onWritten?: (error?: Error | null) => void): void {
    const data = Buffer.allocUnsafe(bytes);
    let at = 0;
    for (const message of messages) {
      const { topic, payload, qos, id } = message;
      data[at++] = PUBLISH_HEADER | (qos << 1) | (message.isRetained ? 1 : 0);
      let length = this.#lengthOf(message);
      for (; length >= 0x80; length >>= 7) data[at++] = length | 0x80;
      data[at++] = length;
      const topicBytes = topic.length;
      data[at++] = topicBytes >> 8;
      data[at++] = topicBytes;
      data.set(topic, at);
      at += topicBytes;
      if (qos === 1) {
        data[at++] = id >> 8;
        data[at++] = id;
      }
      if (this.#propertyBytes > 0) data[at++] = 0;
      data.set(payload, at);
      at += payload.length;
    }
    this.writePackets(data, onWritten);
  }

  protected override takePacket(data: Buffer, start: number): number {
    const length = readLength(data, start + 1);
    if (!length) return data.length + 1;
    if (length.value > ANSWER_BYTES_MAX) throw new Error("it sent a packet that is too large");
    const end = length.end + length.value;
    if (end > data.length) return end;
    const type = (data[start] ?? 0) >> 4;
    if (type === PUBACK && length.value >= 2) {
      const reasonCode = length.value > 2 ? data[length.end + 2] : 0;
      this.#options.onPuback(uint16At(data, length.end), reasonCode ?? 0);
    } else if (type === DISCONNECT && length.value > 0)
      this.#options.onDisconnect(data[length.end] ?? 0);
    else this.push(data.subarray(start, end));
    return end;
  }

  #lengthOf({ topic, payload, qos }: Publish): number {
    return 2 + topic.length + 2 * qos + this.#propertyBytes + payload.length;
  }
}
