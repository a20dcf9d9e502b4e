import type { Duplex } from "node:stream";
import { KiB } from "../../core/base/units.ts";
import { PacketFilter, readLength, uint16At } from "./packet-filter.ts";

const PUBLISH = 3;
const PUBACK_BYTES = 4;
const FIXED_HEADER_BYTES_MAX = 5;
/** The longest topic, with its length and a packet ID. */
const TOPIC_PART_BYTES_MAX = 2 + 65_535 + 2;
const PROPERTIES_LENGTH_BYTES_MAX = 4;
/** What a packet may hold beside its payload: its topic, and the properties of MQTT 5. */
const EXTRA_BYTES_MAX = 256 * KiB;
const HEAD_BYTES_MAX = FIXED_HEADER_BYTES_MAX + TOPIC_PART_BYTES_MAX + PROPERTIES_LENGTH_BYTES_MAX;

export interface Delivery {
  topic: string;
  /** Absent if the payload is over the limit. */
  payload: Buffer | undefined;
  bytes: number;
  isRetained: boolean;
  /** Absent at QoS 0. */
  acknowledge: (() => void) | undefined;
}

export interface PublishFilterOptions {
  isVersion5: boolean;
  payloadBytesMax: number;
  onDelivery(delivery: Delivery): void;
}

/**
 * Extracts the messages that the broker publishes. MQTT.js would read a message of any size into
 * memory. It would also acknowledge each message before it reads the next, which allows only one
 * message for each sync.
 */
export class PublishFilter extends PacketFilter {
  readonly #options: PublishFilterOptions;
  /** What is left of a packet that is too large. */
  #skipped: { bytes: number; delivery: Delivery } | undefined;
  /** The packet IDs that the next write acknowledges. */
  #acknowledged: number[] = [];

  constructor(socket: Duplex, options: PublishFilterOptions) {
    super(socket);
    this.#options = options;
  }

  protected override takePacket(data: Buffer, start: number): number {
    if (this.#skipped) return start + this.#skip(this.#skipped, data.length - start);
    const length = readLength(data, start + 1);
    if (!length) return data.length + 1;
    const end = length.end + length.value;
    const isTooLarge = length.value > this.#options.payloadBytesMax + EXTRA_BYTES_MAX;
    const neededEnd = isTooLarge ? start + HEAD_BYTES_MAX : end;
    if (data.length < neededEnd) return neededEnd;
    const flags = data[start] ?? 0;
    if (flags >> 4 !== PUBLISH) {
      if (isTooLarge) throw new Error("the broker sent a packet that is too large");
      this.push(data.subarray(start, end));
      return end;
    }
    const delivery = this.#decode(data, flags, length.end, end);
    if (!isTooLarge) this.#options.onDelivery(delivery);
    else this.#skipped = { bytes: end - start, delivery };
    return isTooLarge ? start : end;
  }

  #skip(skipped: { bytes: number; delivery: Delivery }, availableBytes: number): number {
    const bytes = Math.min(skipped.bytes, availableBytes);
    skipped.bytes -= bytes;
    if (skipped.bytes > 0) return bytes;
    this.#skipped = undefined;
    this.#options.onDelivery(skipped.delivery);
    return bytes;
  }

  #decode(data: Buffer, flags: number, start: number, end: number): Delivery {
    const { isVersion5, payloadBytesMax } = this.#options;
    const topicEnd = start + 2 + uint16At(data, start);
    const id = flags & 0b110 ? uint16At(data, topicEnd) : undefined;
    let offset = id === undefined ? topicEnd : topicEnd + 2;
    const properties = isVersion5 ? readLength(data, offset) : undefined;
    if (properties) offset = properties.end + properties.value;
    const bytes = end - offset;
    if (bytes < 0) throw new Error("the broker sent a malformed message");
    const isWhole = bytes <= payloadBytesMax && end <= data.length;
    // The payload is copied, since it may be a small part of a large buffer.
    const payload = isWhole ? Buffer.allocUnsafe(bytes) : undefined;
    payload?.set(new Uint8Array(data.buffer, data.byteOffset + offset, bytes));
    return {
      topic: data.toString(undefined, start + 2, topicEnd),
      payload,
      bytes,
      isRetained: (flags & 1) === 1,
      acknowledge: id === undefined ? undefined : () => this.#acknowledge(id),
    };
  }

  #acknowledge(id: number): void {
    if (this.#acknowledged.push(id) === 1) queueMicrotask(this.#flush);
  }

  /** Sends the acknowledgements that have gathered, in one write. */
  readonly #flush = (): void => {
    const ids = this.#acknowledged;
    this.#acknowledged = [];
    const bytes = Buffer.allocUnsafe(PUBACK_BYTES * ids.length);
    for (let index = 0, at = 0; index < ids.length; index++) {
      const id = ids[index] ?? 0;
      bytes[at++] = 0x40;
      bytes[at++] = 2;
      bytes[at++] = id >> 8;
      bytes[at++] = id;
    }
    this.writePackets(bytes);
  };
}
