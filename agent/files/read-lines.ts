import { formatBytes, KiB } from "../../core/base/units.ts";
import { STDIN_BYTES_MAX } from "../engines/engine.ts";
import type { Content } from "./content.ts";
import type { FollowerOptions } from "./follower.ts";
import { afterZeros, formatOf, textOf } from "./lines.ts";
import type { LogFile } from "./log-file.ts";

const CHUNK_BYTES = 64 * KiB;
/** A batch adds a line feed to each line, and must still fit in a run's standard input. */
const LINE_BYTES_MAX = STDIN_BYTES_MAX - 1;

/**
 * Sends the next lines of a log, and advances its position. `save` is called in the same turn as the
 * lines are queued. With `isFinal`, a last line is sent even if it has no line feed.
 */
export async function readLines(
  { feed, clock }: FollowerOptions,
  file: LogFile,
  content: Content,
  { isFinal, save }: { isFinal: boolean; save(): void },
): Promise<"more" | "end" | "replaced"> {
  const { position, tailBytes, head } = file;
  const from = position.offset - tailBytes;
  const format = formatOf(head);
  const rawBytesMax = (LINE_BYTES_MAX + 2) * format.unitBytes;
  // Reading stops at the size that was examined, so the position's head and time cover all that is read.
  const leftBytes = content.isGzip ? Number.POSITIVE_INFINITY : position.size - from;
  const start = position.offset === 0 ? format.markBytes : tailBytes;

  // The tail is read together with the lines, so a truncation can't come between check and read.
  let wanted = Math.min(start + CHUNK_BYTES, leftBytes);
  let bytes = await content.read(from, wanted);
  if (bytes.length === start + CHUNK_BYTES && format.endOfLine(bytes, start) < 0) {
    wanted = Math.min(start + rawBytesMax, leftBytes);
    bytes = await content.read(from, wanted);
  }
  if (!file.continuesIn(bytes) || (!content.isGzip && bytes.length < wanted)) return "replaced";
  const isAtEnd = bytes.length < wanted || wanted === leftBytes;
  const endsLine = isAtEnd && (content.isGzip ? !content.isCut : isFinal);

  const atMs = clock.wallMs();
  let index = start;
  let isDrained = false;
  while (!feed.isFull) {
    index = afterZeros(format, bytes, index);
    let end = format.endOfLine(bytes, index);
    const isEnded = end >= 0 || endsLine;
    const isTooLong = end < 0 && bytes.length - index >= rawBytesMax;
    isDrained = index >= bytes.length || !(isEnded || isTooLong || position.isInSkippedLine);
    if (end < 0) end = bytes.length - (endsLine ? 0 : (bytes.length - index) % format.unitBytes);
    isDrained ||= end === index;
    if (isDrained) break;
    if (!position.isInSkippedLine) {
      const text = isEnded ? textOf(format, bytes, index, end) : undefined;
      if (text && text.length <= LINE_BYTES_MAX) feed.push(position.topic, text, atMs);
      else {
        const problem = `The line at byte ${from + index} has ${formatBytes(STDIN_BYTES_MAX)} or more`;
        feed.report(position.topic, problem, { drops: 1 });
      }
    }
    position.isInSkippedLine = !isEnded;
    index = end;
  }

  const isDone = isAtEnd && isDrained;
  const isRead = isDone && content.isGzip && !content.isCut;
  const rest = isDone && index < bytes.length && textOf(format, bytes, index, bytes.length);
  file.unfinished = rest ? { text: Buffer.from(rest), size: position.size } : undefined;
  if (isRead) position.isRead = true;
  if (index > tailBytes) file.moveTo(from + index, bytes.subarray(0, index));
  if (index > tailBytes || isRead) save();
  return isDone ? "end" : "more";
}
