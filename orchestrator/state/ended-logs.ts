import {
  type Chunks,
  encodeFrame,
  FRAME_HEADER_BYTES,
  type Frame,
  INLINE_OUTPUT_BYTES_MAX,
  LogDecoder,
  packSegment,
  unpackLog,
} from "../../core/base/frames.ts";
import type { RunOutput } from "../../core/model/execution.ts";
import { OutputSummary } from "../../core/model/output-summary.ts";

const NEWLINE = 0x0a;

/** Keeps only the end of a log, inline and after a marked gap. It writes no blob, so a full disk is no obstacle. */
export async function shortenedOutput(
  { exitCode, tasks }: RunOutput,
  log: Chunks,
): Promise<RunOutput> {
  const decoder = new LogDecoder(0, "all");
  let newest: Frame[] = [];
  for await (const chunk of unpackLog(log)) newest = endOf([...newest, ...decoder.push(chunk)]);
  const [first, ...rest] = newest;
  const fromWholeLine = first && {
    type: first.type,
    bytes: first.bytes.subarray(first.bytes.subarray(0, -1).indexOf(NEWLINE) + 1),
  };
  const frames = Buffer.concat(fromWholeLine ? [fromWholeLine, ...rest].map(encodeFrame) : []);
  const packed = packSegment(Math.max(1, decoder.offset - frames.length), frames);
  return { ...(await OutputSummary.of([packed])).toOutput(packed), exitCode, tasks };
}

/** As much of the last frames as fits in an execution's record. */
function endOf(frames: Frame[]): Frame[] {
  const kept: Frame[] = [];
  let leftBytes = INLINE_OUTPUT_BYTES_MAX;
  for (const { type, bytes } of frames.reverse()) {
    leftBytes -= FRAME_HEADER_BYTES;
    if (leftBytes <= 0) break;
    kept.push({ type, bytes: bytes.subarray(-leftBytes) });
    leftBytes -= bytes.length;
  }
  return kept.reverse();
}
