import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import { KiB } from "../../core/base/units.ts";

const PUBLISH = 3;
const PUBACK_HEADER = [0x40, 2];
const FIXED_HEADER_BYTES_MAX = 5;
/** The longest topic, with its length and a packet ID. */
const TOPIC_PART_BYTES_MAX = 2 + 65_535 + 2;
/** What a packet may hold beside its payload: its topic, and the properties of MQTT 5. */
const EXTRA_BYTES_MAX = 256 * KiB;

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
 * Sits between a socket and MQTT.js, and extracts the messages that the broker publishes. MQTT.js
 * would read a message of any size into memory. It would also acknowledge each message before it
 * reads the next, which allows only one message for each sync.
 */
export class PublishFilter extends Duplex {
  readonly #socket: Socket;
  readonly #options: PublishFilterOptions;
  /** The start of a packet that is not complete yet. */
  #partial = { chunks: [] as Buffer[], bytes: 0, neededBytes: 0 };
  /** What is left of a packet that is too large. */
  #skipped: { bytes: number; delivery: Delivery } | undefined;
  #acknowledged: number[] = [];

  constructor(socket: Socket, options: PublishFilterOptions) {
    super();
    this.#socket = socket;
    this.#options = options;
    socket.on("data", (chunk: Buffer) => {
      try {
        this.#receive(chunk);
      } catch (error) {
        this.destroy(error as Error);
      }
    });
    socket.on("error", (error) => this.destroy(error));
    socket.on("close", () => this.destroy());
  }

  override _read(): void {}

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    this.#socket.write(Buffer.concat(chunks.map(({ chunk }) => chunk)));
    done();
  }

  override _final(done: () => void): void {
    this.#socket.end();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#socket.destroy();
    done(error);
  }

  /** Sends the acknowledgements that have gathered, in one write. */
  readonly #flush = (): void => {
    const bytes = Buffer.from(this.#acknowledged);
    this.#acknowledged = [];
    if (bytes.length > 0 && this.writable) this.write(bytes);
  };

  #receive(chunk: Buffer): void {
    const partial = this.#partial;
    partial.chunks.push(chunk);
    partial.bytes += chunk.length;
    if (partial.bytes < partial.neededBytes) return;
    let data = partial.chunks.length > 1 ? Buffer.concat(partial.chunks) : chunk;
    let neededBytes = 0;
    while (data.length > 0 && neededBytes === 0) {
      const bytes = this.#skipped ? this.#skip(this.#skipped, data) : this.#takePacket(data);
      if (bytes > data.length) neededBytes = bytes;
      else data = data.subarray(bytes);
    }
    this.#partial = { chunks: data.length > 0 ? [data] : [], bytes: data.length, neededBytes };
  }

  #skip(skipped: { bytes: number; delivery: Delivery }, data: Buffer): number {
    const bytes = Math.min(skipped.bytes, data.length);
    skipped.bytes -= bytes;
    if (skipped.bytes > 0) return bytes;
    this.#skipped = undefined;
    this.#options.onDelivery(skipped.delivery);
    return bytes;
  }

  /** Returns the number of bytes that it took, or that it needs if the data is too short. */
  #takePacket(data: Buffer): number {
    const length = readLength(data, 1);
    if (!length) return data.length + 1;
    const end = length.end + length.value;
    const isTooLarge = length.value > this.#options.payloadBytesMax + EXTRA_BYTES_MAX;
    const neededBytes = isTooLarge ? FIXED_HEADER_BYTES_MAX + TOPIC_PART_BYTES_MAX : end;
    if (data.length < neededBytes) return neededBytes;
    if (data.readUInt8(0) >> 4 !== PUBLISH) {
      if (isTooLarge) throw new Error("the broker sent a packet that is too large");
      this.push(data.subarray(0, end));
      return end;
    }
    const delivery = this.#decode(data.subarray(0, end), length.end, end);
    if (!isTooLarge) this.#options.onDelivery(delivery);
    else this.#skipped = { bytes: end, delivery };
    return isTooLarge ? 0 : end;
  }

  #decode(packet: Buffer, start: number, end: number): Delivery {
    const flags = packet.readUInt8(0);
    const topicEnd = start + 2 + packet.readUInt16BE(start);
    const id = flags & 0b110 ? packet.readUInt16BE(topicEnd) : undefined;
    let offset = id === undefined ? topicEnd : topicEnd + 2;
    const properties = this.#options.isVersion5 ? readLength(packet, offset) : undefined;
    if (properties) offset = properties.end + properties.value;
    const bytes = end - offset;
    if (bytes < 0) throw new Error("the broker sent a malformed message");
    const isWhole = bytes <= this.#options.payloadBytesMax && packet.length === end;
    return {
      topic: packet.toString("utf8", start + 2, topicEnd),
      // The payload is copied, since it may be a small part of a large buffer.
      payload: isWhole ? Buffer.from(packet.subarray(offset)) : undefined,
      bytes,
      isRetained: (flags & 1) === 1,
      acknowledge: id === undefined ? undefined : () => this.#acknowledge(id),
    };
  }

  #acknowledge(id: number): void {
    if (this.#acknowledged.length === 0) queueMicrotask(this.#flush);
    this.#acknowledged.push(...PUBACK_HEADER, id >> 8, id & 0xff);
  }
}

/** Reads MQTT's variable-length integer of up to four bytes. Returns undefined if it is incomplete. */
function readLength(data: Buffer, start: number): { value: number; end: number } | undefined {
  let value = 0;
  for (let index = 0; index < 4; index++) {
    const byte = data[start + index];
    if (byte === undefined) return undefined;
    value += (byte & 0x7f) * 128 ** index;
    if (byte < 0x80) return { value, end: start + index + 1 };
  }
  throw new Error("the broker sent a malformed length");
}
