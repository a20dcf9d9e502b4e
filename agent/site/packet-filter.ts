import { Duplex } from "node:stream";

/**
 * Sits between a socket and MQTT.js, and splits what the broker sends into packets. A subclass
 * handles the packets that come with each message, at a small part of MQTT.js's cost.
 */
export abstract class PacketFilter extends Duplex {
  readonly #socket: Duplex;
  /** The start of a packet that is not complete yet. */
  #partial = { chunks: [] as Buffer[], bytes: 0, neededBytes: 0 };

  constructor(socket: Duplex) {
    super();
    this.#socket = socket;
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

  /**
   * Handles the packet at `start`, or pushes it on to MQTT.js. Returns the offset of the next one.
   * If the data is too short, it returns the length that the data must have.
   */
  protected abstract takePacket(data: Buffer, start: number): number;

  /** Writes whole packets past the stream's own buffering. */
  protected writePackets(bytes: Buffer, onWritten?: (error?: Error | null) => void): void {
    if (this.writable) this.#socket.write(bytes, onWritten);
  }

  #receive(chunk: Buffer): void {
    const partial = this.#partial;
    partial.chunks.push(chunk);
    partial.bytes += chunk.length;
    if (partial.bytes < partial.neededBytes) return;
    const data = partial.chunks.length > 1 ? Buffer.concat(partial.chunks) : chunk;
    const { length } = data;
    let start = 0;
    let end = 0;
    while (start < length) {
      end = this.takePacket(data, start);
      if (end > length) break;
      start = end;
    }
    const chunks = start < length ? [data.subarray(start)] : [];
    this.#partial = { chunks, bytes: length - start, neededBytes: end - start };
  }
}

/** Reads MQTT's variable-length integer of up to four bytes. Returns undefined if it is incomplete. */
export function readLength(
  data: Buffer,
  start: number,
): { value: number; end: number } | undefined {
  let value = 0;
  for (let index = 0; index < 4; index++) {
    const byte = data[start + index];
    if (byte === undefined) return undefined;
    value |= (byte & 0x7f) << (7 * index);
    if (byte < 0x80) return { value, end: start + index + 1 };
  }
  throw new Error("the broker sent a malformed length");
}

/** `Buffer.readUInt16BE` checks its argument, which is slow without V8's optimiser. */
export function uint16At(data: Buffer, offset: number): number {
  return ((data[offset] ?? 0) << 8) | (data[offset + 1] ?? 0);
}
