import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { readdir, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { type Chunks, ROTATED_LOG_BYTES } from "../../core/base/frames.ts";
import type { RunOutput } from "../../core/model/execution.ts";
import { unlessMissing } from "../../core/platform/files.ts";
import type { LogEnd, UploadRef } from "../../core/protocol/transfers.ts";
import { type BlobClient, CHUNK_BYTES_MAX, UPLOAD_PASSES_MAX } from "../link/blob-client.ts";
import type { FinishedLog, FinishedSegments } from "./run-log.ts";
import { SegmentFiles } from "./segment-files.ts";

export const SEGMENTS_DIRECTORY = "log-segments";

/** The output of a run that has ended. */
export interface EndedOutput {
  output: RunOutput;
  /** Absent if the output's head is the whole log. */
  log: FinishedLog | undefined;
  workspace: string;
}

export function readFinishedLog({ output, log, workspace }: EndedOutput): Chunks {
  if (!log) return [Buffer.from(output.head, "base64")];
  return "end" in log
    ? segmentsOf(log, workspace).packed()
    : createReadStream(join(workspace, log.path));
}

/** Sends what the orchestrator lacks of a long log. Returns the output that names its blob. */
export async function uploadFinishedLog(
  { output, log, workspace }: EndedOutput,
  upload: UploadRef,
  blobs: BlobClient,
  signal: AbortSignal,
): Promise<RunOutput> {
  if (!log) return output;
  if (!("end" in log)) {
    await blobs.upload(upload, { ...log, path: join(workspace, log.path) }, signal);
    return { ...output, blob: log.sha256 };
  }
  // The files are listed anew for each request, since a later run may trim them during an outage.
  const send = (wanted: number, lengthMax: number): Promise<number> => {
    const { offset, bytes, place } = segmentsOf(log, workspace).read(wanted, lengthMax);
    return blobs.append(upload, offset, bytes, signal, place);
  };
  for (let passes = 0; passes < UPLOAD_PASSES_MAX; passes++) {
    let offset = await send(0, 0);
    while (offset < log.end) offset = await send(offset, CHUNK_BYTES_MAX);
    const end = await endOf(log, workspace);
    const state = await blobs.endLog(upload, end, signal);
    if (state.committed) return { ...output, blob: end.sha256, ...state.output };
  }
  throw new Error("the orchestrator's copy of the log does not match its digest");
}

export function unsentMarker(group: string): string {
  return join(SEGMENTS_DIRECTORY, `unsent_${group}`);
}

/**
 * Counts an ended run's log among those of its group that wait to be sent, and trims the oldest.
 * A service that keeps restarting during an outage would otherwise leave a full log for each run.
 */
export async function addUnsentLog(workspace: string, group: string): Promise<void> {
  const marker = unsentMarker(group);
  // Without its marker, a log is only left untrimmed.
  await writeFile(join(workspace, marker), "").catch(() => {});
  const unsent: { directory: string; endedMs: number }[] = [];
  for (const name of await readdir(dirname(workspace))) {
    const other = join(dirname(workspace), name);
    const found = await unlessMissing(stat(join(other, marker)));
    if (found && other !== workspace)
      unsent.push({ directory: join(other, SEGMENTS_DIRECTORY), endedMs: found.mtimeMs });
  }
  let leftBytes =
    ROTATED_LOG_BYTES - new SegmentFiles(join(workspace, SEGMENTS_DIRECTORY)).totalBytes;
  for (const { directory } of unsent.sort((a, b) => b.endedMs - a.endedMs)) {
    const segments = new SegmentFiles(directory);
    const { totalBytes } = segments;
    segments.trim(Math.max(0, leftBytes));
    leftBytes -= totalBytes;
  }
}

function segmentsOf({ path, end }: FinishedSegments, workspace: string): SegmentFiles {
  const segments = new SegmentFiles(join(workspace, path));
  segments.endAt(end);
  return segments;
}

async function endOf(log: FinishedSegments, workspace: string): Promise<LogEnd> {
  let from = segmentsOf(log, workspace).contiguousFrom;
  let hash = createHash("sha256");
  for (let wanted = from; wanted < log.end; await setImmediate()) {
    const { offset, bytes } = segmentsOf(log, workspace).read(wanted, CHUNK_BYTES_MAX);
    if (offset > wanted) [from, hash] = [offset, createHash("sha256")];
    hash.update(bytes);
    wanted = offset + bytes.length;
  }
  return { from, size: log.end, sha256: hash.digest("hex") };
}
