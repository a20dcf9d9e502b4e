import { KiB, MiB } from "./units.ts";

/**
 * A log is a series of frames: one byte for the stream, four for the length (big-endian), then the
 * bytes. The two streams thus keep their order, and a byte offset is a position in the log.
 */
export interface Frame {
  type: number;
  bytes: Uint8Array;
}

export const STDOUT = 1;
export const STDERR = 2;
export type Stream = typeof STDOUT | typeof STDERR;

/**
 * A run's tasks share one log. The upper four bits of a frame's type hold the task's position in the
 * job, so the main task's frames are those of a job that has only one.
 */
export function frameTypeOf(stream: number, task: number): number {
  return (task << 4) | stream;
}

export function taskOfFrame(type: number): number {
  return type >> 4;
}

/** A task's position in its job. With `all`, frames keep the task in their types. */
export type LogTask = number | "all";

export const FRAME_HEADER_BYTES = 5;
const BLANK_HEADER = new Uint8Array(FRAME_HEADER_BYTES);

/** How much a batch or ops run may print, and how large its log may grow once framed. */
export const OUTPUT_BYTES_MAX = 64 * MiB;
export const LOG_BYTES_MAX = 2 * OUTPUT_BYTES_MAX;

/** How much of the end of a service's or daemon's log the agent and the orchestrator each keep. */
export const ROTATED_LOG_BYTES = 60 * MiB;

/** Output up to this size is sent in a run's final report. */
export const INLINE_OUTPUT_BYTES_MAX = 16 * KiB;

export function encodeFrame({ type, bytes }: Frame): Buffer {
  return joinFrame(type, [bytes]);
}

/** Encodes one frame whose bytes are in parts, and copies them only once. */
export function joinFrame(type: number, parts: Uint8Array[]): Buffer {
  const frame = Buffer.concat([BLANK_HEADER, ...parts]);
  frame.writeUInt8(type, 0);
  frame.writeUInt32BE(frame.length - FRAME_HEADER_BYTES, 1);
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

/**
 * A rotated log is a series of segments. Each begins with a whole frame, and is named by its offset
 * in all that the run has printed. Where one starts past the end of another, output is missing.
 * A log that is not rotated is one segment, at offset 0.
 */
export interface LogChunk {
  segment: number;
  offset: number;
  bytes: Uint8Array;
}

/** In one file, each segment is a frame of this type: its offset as a double, and then its frames. */
const SEGMENT = 4;
const OFFSET_BYTES = 8;

export function packSegment(start: number, bytes: Uint8Array): Buffer {
  const offset = Buffer.alloc(OFFSET_BYTES);
  offset.writeDoubleBE(start);
  return encodeFrame({ type: SEGMENT, bytes: Buffer.concat([offset, bytes]) });
}

/** Splits a stored log into chunks, whether it holds packed segments or plain frames. */
export async function* unpackLog(log: Chunks): AsyncGenerator<LogChunk> {
  const decoder = new FrameDecoder();
  let isPacked: boolean | undefined;
  let pieces: Uint8Array[] = [];
  let offset = 0;
  for await (const chunk of log) {
    if (chunk.length > 0) isPacked ??= chunk[0] === SEGMENT;
    if (!isPacked) yield { segment: 0, offset, bytes: chunk };
    offset += chunk.length;
    for (const { bytes, last } of isPacked ? decoder.push(chunk) : []) {
      pieces.push(bytes);
      if (!last) continue;
      const body = Buffer.concat(pieces);
      pieces = [];
      if (body.length < OFFSET_BYTES) continue;
      const segment = body.readDoubleBE();
      yield { segment, offset: segment, bytes: body.subarray(OFFSET_BYTES) };
    }
  }
}

/** Readers get this frame in the place of output that rotation has dropped. */
export const GAP: Frame = {
  type: STDERR,
  bytes: Buffer.from("--- output was dropped here, to make space for newer output ---\n"),
};

/** Decodes one task's output from a log's chunks, and skips bytes that it has already decoded. */
export class LogDecoder {
  readonly #task: LogTask;
  #segment: number;
  #offset: number;
  #frames = new FrameDecoder();

  constructor(firstSegment = 0, task: LogTask = 0) {
    this.#task = task;
    this.#segment = firstSegment;
    this.#offset = firstSegment;
  }

  get segment(): number {
    return this.#segment;
  }

  get offset(): number {
    return this.#offset;
  }

  *push({ segment, offset, bytes }: LogChunk): Generator<Frame> {
    if (segment < this.#segment) return;
    const knownBytes = Math.max(0, this.#offset - offset);
    if (segment > this.#segment) {
      this.#segment = segment;
      this.#frames = new FrameDecoder();
      // Known bytes still pass through the new decoder, so that it knows where frames begin.
      Array.from(this.#frames.push(bytes.subarray(0, knownBytes)));
    }
    if (offset > this.#offset) yield GAP;
    this.#offset = Math.max(this.#offset, offset + bytes.length);
    for (const frame of this.#frames.push(bytes.subarray(knownBytes))) {
      const stream = frame.type & 0xf;
      if (stream !== STDOUT && stream !== STDERR) continue;
      if (this.#task === "all") yield frame;
      else if (taskOfFrame(frame.type) === this.#task) yield { ...frame, type: stream };
    }
  }
}

/** The frames of a stored log, a chunk's worth at a time, with its gaps marked. */
export async function* framesIn(log: Chunks, task: LogTask = 0): AsyncGenerator<Frame[]> {
  const decoder = new LogDecoder(0, task);
  for await (const chunk of unpackLog(log)) yield [...decoder.push(chunk)];
}

/** The bytes of one of the main task's streams in a stored log. */
export async function* bytesOf(log: Chunks, stream: Stream): AsyncGenerator<Uint8Array> {
  for await (const frames of framesIn(log)) {
    const bytes = joinStream(frames, stream);
    if (bytes.length > 0) yield bytes;
  }
}

export function joinStream(frames: Iterable<Frame>, stream: Stream): Buffer {
  return Buffer.concat([...frames].filter(({ type }) => type === stream).map(({ bytes }) => bytes));
}
