import { appendFileSync, closeSync, openSync, readSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { RunOutput } from "../../core/model/execution.ts";
import { RunError } from "../../core/model/failure.ts";
import {
  encodeFrame,
  FRAME_HEADER_BYTES,
  INLINE_OUTPUT_BYTES_MAX,
  LOG_BYTES_MAX,
  OUTPUT_BYTES_MAX,
  STDERR,
  STDOUT,
  type Stream,
} from "../../core/model/frames.ts";
import { formatBytes, KiB } from "../../core/model/resources.ts";
import type { SegmentPlace } from "../../core/protocol/transfers.ts";
import type { Workspace } from "../disk/workspace.ts";
import type { BlobFile } from "../link/blob-client.ts";
import { sealFile } from "./result-files.ts";

/** The next bytes to send of a log. */
export interface LogRead {
  offset: number;
  bytes: Uint8Array;
  place?: SegmentPlace;
}

/** The directory of a rotated log whose run has ended, and the offset at which the log ends. */
export interface SealedSegments {
  path: string;
  end: number;
}

/** Its path is relative to the run's workspace. */
export type SealedLog = BlobFile | SealedSegments;

export const LOG_NAME = "log";

const BUFFERED_BYTES_MAX = 128 * KiB;
const PREVIEW_BYTES_MAX = INLINE_OUTPUT_BYTES_MAX / 2;

/** What a run prints, as frames. A short log stays in memory; a long one spills to a file. */
export class RunLog {
  readonly #workspace: Workspace;
  readonly #counts = { [STDOUT]: 0, [STDERR]: 0 };
  readonly #previews: Record<Stream, Uint8Array[]> = { [STDOUT]: [], [STDERR]: [] };
  /** The log is the file, then the frames in memory, then the frame that is still growing. */
  #file: { path: string; fd: number } | undefined;
  #fileBytes = 0;
  #frames: Buffer[] = [];
  #growing: { stream: Stream; parts: Uint8Array[] } | undefined;
  #size = 0;
  /** Why the file was given up. */
  #loss: unknown;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  /** In bytes, frame headers included. */
  get size(): number {
    return this.#size;
  }

  /** Keeps what fits. @throws a {@link RunError} if that was not all of it. */
  write(stream: Stream, bytes: Uint8Array): void {
    if (this.#loss) throw this.#loss;
    const room = Math.min(
      OUTPUT_BYTES_MAX - this.#outputBytes,
      LOG_BYTES_MAX - FRAME_HEADER_BYTES - this.#size,
    );
    if (room > 0 && bytes.length > 0) this.#append(stream, bytes.subarray(0, room));
    if (bytes.length <= room) return;
    throw new RunError(
      "OutputLimit",
      `The task printed more than ${formatBytes(OUTPUT_BYTES_MAX)}`,
      "Write bulk output to a directory in ResultPaths.",
    );
  }

  read(offset: number, lengthMax: number): Uint8Array {
    if (this.#loss) throw this.#loss;
    this.closeFrame();
    if (!this.#file || offset >= this.#fileBytes) {
      const start = offset - this.#fileBytes;
      return Buffer.concat(this.#frames).subarray(start, start + lengthMax);
    }
    const buffer = Buffer.allocUnsafe(Math.min(lengthMax, this.#fileBytes - offset));
    return buffer.subarray(0, readSync(this.#file.fd, buffer, 0, buffer.length, offset));
  }

  /** Ends the log. If it is too long for a report, that gets the start of each stream. */
  finish(): RunOutput {
    this.closeFrame();
    const counts = { stdoutBytes: this.#counts[STDOUT], stderrBytes: this.#counts[STDERR] };
    if (!this.#isLong) return { ...counts, head: Buffer.concat(this.#frames).toString("base64") };
    const streams: Stream[] = [STDOUT, STDERR];
    const previews = streams.map((type) =>
      encodeFrame({ type, bytes: Buffer.concat(this.#previews[type]) }),
    );
    return { ...counts, head: Buffer.concat(previews).toString("base64") };
  }

  /** The file that holds all of a log that is too long for a report. @throws if the disk is full. */
  save(): string | undefined {
    if (this.#loss) throw this.#loss;
    return this.#isLong ? this.#spill() : undefined;
  }

  get path(): string {
    return join(this.#workspace.root, LOG_NAME);
  }

  async seal(): Promise<SealedLog | undefined> {
    const path = this.save();
    return path === undefined ? undefined : sealFile(path);
  }

  close(): void {
    if (this.#file) closeSync(this.#file.fd);
    this.#file = undefined;
  }

  get #isLong(): boolean {
    return this.#outputBytes > INLINE_OUTPUT_BYTES_MAX;
  }

  get #outputBytes(): number {
    return this.#counts[STDOUT] + this.#counts[STDERR];
  }

  #append(stream: Stream, bytes: Uint8Array): void {
    if (this.#growing?.stream !== stream) {
      this.closeFrame();
      this.#growing = { stream, parts: [] };
      this.#size += FRAME_HEADER_BYTES;
    }
    this.#growing.parts.push(bytes);
    const previewRoom = PREVIEW_BYTES_MAX - this.#counts[stream];
    if (previewRoom > 0) this.#previews[stream].push(bytes.subarray(0, previewRoom));
    this.#counts[stream] += bytes.length;
    this.#size += bytes.length;
    if (this.#size - this.#fileBytes > BUFFERED_BYTES_MAX) this.#spill();
  }

  closeFrame(): void {
    if (!this.#growing) return;
    const { stream: type, parts } = this.#growing;
    this.#frames.push(encodeFrame({ type, bytes: Buffer.concat(parts) }));
    this.#growing = undefined;
  }

  /** Synchronous, which is what holds a task back to the speed of the disk. */
  #spill(): string {
    this.closeFrame();
    if (!this.#file) {
      const path = this.#workspace.pathOf(LOG_NAME);
      this.#file = { path, fd: openSync(path, "w+") };
    }
    try {
      appendFileSync(this.#file.fd, Buffer.concat(this.#frames));
    } catch (error) {
      // It ends within a frame now, and may be what has filled the disk.
      this.#loss = error;
      rmSync(this.#file.path, { force: true });
      this.close();
      throw error;
    }
    this.#frames = [];
    this.#fileBytes = this.#size;
    return this.#file.path;
  }
}
