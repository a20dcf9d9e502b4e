import { appendFileSync, closeSync, openSync, readSync, rmSync } from "node:fs";
import { join } from "node:path";
import { RunError } from "../../core/base/failure.ts";
import {
  FRAME_HEADER_BYTES,
  LOG_BYTES_MAX,
  OUTPUT_BYTES_MAX,
  taskOfFrame,
} from "../../core/base/frames.ts";
import { formatBytes } from "../../core/base/units.ts";
import type { RunOutput } from "../../core/model/execution.ts";
import { OutputSummary } from "../../core/model/output-summary.ts";
import type { Workspace } from "../disk/workspace.ts";
import type { BlobFile } from "../link/blob-client.ts";
import { FrameJoiner } from "./frame-joiner.ts";
import { finalizeFile } from "./result-files.ts";
import { BUFFERED_BYTES_MAX, type LogRead, type RunLog } from "./run-log.ts";

export const WHOLE_LOG_NAME = "log";

/** The log of a run whose output is its result. No output is dropped, so the log has a limit. */
export class WholeLog implements RunLog {
  readonly path: string;
  readonly isUnsaved = false;
  readonly #workspace: Workspace;
  readonly #summary = new OutputSummary();
  /** The log is the file, then the frames in memory, then the frame that is still growing. */
  #fd: number | undefined;
  #fileBytes = 0;
  #frames: Buffer[] = [];
  #framedBytes = 0;
  readonly #joiner = new FrameJoiner((frame) => {
    this.#frames.push(frame);
    this.#framedBytes += frame.length;
  });
  /** The error after which the file was deleted. */
  #writeError: unknown;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
    this.path = join(workspace.root, WHOLE_LOG_NAME);
  }

  get size(): number {
    return this.#framedBytes + this.#joiner.bytes;
  }

  /** Keeps what fits. @throws a {@link RunError} if the output exceeds the limit. */
  write(type: number, bytes: Uint8Array, options?: { isUnmerged: boolean }): void {
    if (this.#writeError) throw this.#writeError;
    const freeBytes = Math.min(
      OUTPUT_BYTES_MAX - this.#summary.bytesOf(taskOfFrame(type)),
      LOG_BYTES_MAX - FRAME_HEADER_BYTES - this.size,
    );
    const kept = bytes.subarray(0, Math.max(0, freeBytes));
    this.#summary.add({ type, bytes: kept });
    this.#joiner.add(type, kept);
    if (options?.isUnmerged) this.#joiner.flush();
    if (this.size - this.#fileBytes > BUFFERED_BYTES_MAX) this.#spill();
    if (kept.length === bytes.length) return;
    throw new RunError(
      "OutputLimit",
      `The task printed more than ${formatBytes(OUTPUT_BYTES_MAX)}`,
      "Write bulk output to a directory in ResultPaths.",
    );
  }

  read(offset: number, lengthMax: number): LogRead {
    if (this.#writeError) throw this.#writeError;
    this.#joiner.flush();
    if (this.#fd === undefined || offset >= this.#fileBytes) {
      const start = offset - this.#fileBytes;
      return { offset, bytes: Buffer.concat(this.#frames).subarray(start, start + lengthMax) };
    }
    const buffer = Buffer.allocUnsafe(Math.min(lengthMax, this.#fileBytes - offset));
    const length = readSync(this.#fd, buffer, 0, buffer.length, offset);
    return { offset, bytes: buffer.subarray(0, length) };
  }

  async finish(): Promise<RunOutput> {
    this.#joiner.flush();
    const summary = this.#summary;
    return summary.toOutput(summary.fitsReport ? Buffer.concat(this.#frames) : undefined);
  }

  async finalize(): Promise<BlobFile | undefined> {
    if (this.#writeError) throw this.#writeError;
    if (this.#summary.fitsReport) return undefined;
    this.#spill();
    return finalizeFile(this.path);
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  /** The write is synchronous, which limits a task to the speed of the disk. */
  #spill(): void {
    this.#joiner.flush();
    this.#fd ??= openSync(this.#workspace.pathOf(WHOLE_LOG_NAME), "w+");
    try {
      // Bulk output is one frame, which needs no copy.
      const only = this.#frames.length === 1 ? this.#frames[0] : undefined;
      appendFileSync(this.#fd, only ?? Buffer.concat(this.#frames));
    } catch (error) {
      // The file now ends within a frame, and may be what has filled the disk.
      this.#writeError = error;
      rmSync(this.path, { force: true });
      this.close();
      throw error;
    }
    this.#frames = [];
    this.#fileBytes = this.size;
  }
}
