import type { Frame } from "../../../core/base/frames.ts";
import { KiB } from "../../../core/base/units.ts";
import { DockerRefusal } from "./api.ts";

const HEADER_BYTES = 8;
const PIECE_BYTES = 16 * KiB;
const NEWLINE = 0x0a;
const SPACE = 0x20;

/** The stream on which Docker reports that it could not read the rest of the log. */
const DAEMON_ERROR = 3;

export interface StampedFrame extends Frame {
  /** When Docker received the line that the frame is a piece of. */
  stamp: string;
}

/** Splits Docker's multiplexed stdout and stderr into frames. */
export async function* framesOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<Frame> {
  let rest = Buffer.alloc(0);
  for await (const chunk of chunks) {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= HEADER_BYTES) {
      const end = HEADER_BYTES + rest.readUInt32BE(4);
      if (rest.length < end) break;
      yield { type: rest.readUInt8(0), bytes: rest.subarray(HEADER_BYTES, end) };
      rest = rest.subarray(end);
    }
  }
}

/**
 * Removes the timestamps. Docker stores a long line in pieces that share a timestamp, and 20.10
 * returns them without the newline, which is restored here when the timestamp changes.
 */
export async function* withLineEnds(stamped: AsyncIterable<Frame>): AsyncGenerator<StampedFrame> {
  const openLines = new Map<number, string>();
  for await (const { type, bytes: whole } of stamped) {
    if (type === DAEMON_ERROR) throw new DockerRefusal(200, String(whole).trim());
    const start = whole.indexOf(SPACE) + 1;
    const [stamp, bytes] = [String(whole.subarray(0, start)).trimEnd(), whole.subarray(start)];
    const openLine = openLines.get(type);
    openLines.delete(type);
    if (openLine !== undefined && openLine !== stamp)
      yield { type, bytes: Uint8Array.of(NEWLINE), stamp };
    if (bytes.at(-1) !== NEWLINE && (bytes.length === PIECE_BYTES || openLine === stamp))
      openLines.set(type, stamp);
    if (bytes.length > 0) yield { type, bytes, stamp };
  }
}
