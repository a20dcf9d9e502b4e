import { KiB } from "../../core/base/units.ts";
import type { RunOutput } from "../../core/model/execution.ts";
import type { SegmentPlace } from "../../core/protocol/transfers.ts";
import type { EngineRun } from "../engines/engine.ts";
import type { BlobFile } from "../link/blob-client.ts";

/** A log goes to disk in writes of this size, which spares an SD card. */
export const BUFFERED_BYTES_MAX = 128 * KiB;

/** The next bytes to send of a log. */
export interface LogRead {
  offset: number;
  bytes: Uint8Array;
  place?: SegmentPlace;
}

/** The directory of a rotated log whose run has ended, and the offset at which the log ends. */
export interface FinishedSegments {
  path: string;
  end: number;
}

/** The path is relative to the run's workspace. */
export type FinishedLog = BlobFile | FinishedSegments;

/** What a run prints, as frames. A short log stays in memory, and a long one goes to disk. */
export interface RunLog {
  /** The file or directory that a long log takes. */
  readonly path: string;
  /** The offset of the log's end, frame headers included. */
  readonly size: number;
  /** The disk has no space for the log, so what is not sent before the run ends is lost. */
  readonly isUnsaved: boolean;
  readonly rotation?: EngineRun["rotation"];
  /** `type` is a frame's type. @throws a `RunError` if the task must be ended for it. */
  write(type: number, bytes: Uint8Array, options?: Parameters<EngineRun["write"]>[2]): void;
  /** Reads from the offset or, if that part has been dropped, from the next one that is kept. */
  read(offset: number, lengthMax: number): LogRead;
  /** Ends the log. If the log is too long for a report, the result has the start of each stream. */
  finish(): Promise<RunOutput>;
  /** Syncs a log that is too long for a report. @throws if the disk is full. */
  finalize(): Promise<FinishedLog | undefined>;
  close(): void;
}
