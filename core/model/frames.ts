import { KiB, MiB } from "./resources.ts";

/**
 * A log is a series of frames: one byte for the stream, four for the length (big-endian), then
 * the bytes. So the two streams keep their order, and a byte offset names a place in the log.
 */
export interface Frame {
  type: number;
  bytes: Uint8Array;
}

export const STDOUT = 1;
export const STDERR = 2;
export type Stream = typeof STDOUT | typeof STDERR;

export const FRAME_HEADER_BYTES = 5;

/** How much one run may print, and how large its log may grow once framed. */
export const OUTPUT_BYTES_MAX = 64 * MiB;
export const LOG_BYTES_MAX = 2 * OUTPUT_BYTES_MAX;

/** Output up to this size rides in a run's final report. */
export const INLINE_OUTPUT_BYTES_MAX = 16 * KiB;

export function encodeFrame({ type, bytes }: Frame): Buffer {
  const frame = Buffer.allocUnsafe(FRAME_HEADER_BYTES + bytes.length);
  frame.writeUInt8(type, 0);
  frame.writeUInt32BE(bytes.length, 1);
  frame.set(bytes, FRAME_HEADER_BYTES);
  return frame;
}

/** Decodes frames from chunks cut anywhere. A frame cut in two comes out in two pieces. */
export class FrameDecoder {
  readonly #header = Buffer.alloc(FRAME_HEADER_BYTES);
  #headerBytes = 0;
  #bodyBytesLeft = 0;

  *push(chunk: Uint8Array): Generator<Frame & { last: boolean }> {
    let rest = chunk;
    while (rest.length > 0) {
      if (this.#headerBytes < FRAME_HEADER_BYTES) {
        const part = rest.subarray(0, FRAME_HEADER_BYTES - this.#headerBytes);
        this.#header.set(part, this.#headerBytes);
        this.#headerBytes += part.length;
        rest = rest.subarray(part.length);
        if (this.#headerBytes < FRAME_HEADER_BYTES) return;
        this.#bodyBytesLeft = this.#header.readUInt32BE(1);
      }
      const bytes = rest.subarray(0, this.#bodyBytesLeft);
      rest = rest.subarray(bytes.length);
      this.#bodyBytesLeft -= bytes.length;
      const last = this.#bodyBytesLeft === 0;
      if (last) this.#headerBytes = 0;
      yield { type: this.#header.readUInt8(0), bytes, last };
    }
  }
}

export type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** The bytes of one stream of a log. */
export async function* bytesOf(log: Chunks, stream: Stream): AsyncGenerator<Uint8Array> {
  const decoder = new FrameDecoder();
  for await (const chunk of log) {
    const bytes = joinStream(decoder.push(chunk), stream);
    if (bytes.length > 0) yield bytes;
  }
}

export function joinStream(frames: Iterable<Frame>, stream: Stream): Buffer {
  return Buffer.concat([...frames].filter(({ type }) => type === stream).map(({ bytes }) => bytes));
}
