import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { codeOf } from "../../core/base/errors.ts";
import { ROTATED_LOG_BYTES } from "../../core/base/frames.ts";
import { GiB, KiB, MiB } from "../../core/base/units.ts";
import type { RunOutput } from "../../core/model/execution.ts";
import { OutputSummary } from "../../core/model/output-summary.ts";
import { diskSpaceNow } from "../../core/platform/disk-space.ts";
import { syncPath } from "../../core/platform/files.ts";
import { RESERVE_BYTES } from "../../core/platform/reserve.ts";
import type { Workspace } from "../disk/workspace.ts";
import type { EngineRun } from "../engines/engine.ts";
import { addUnsentLog, SEGMENTS_DIRECTORY, unsentMarker } from "./finished-log.ts";
import { FrameJoiner } from "./frame-joiner.ts";
import { BUFFERED_BYTES_MAX, type FinishedSegments, type LogRead, type RunLog } from "./run-log.ts";
import { SegmentFiles } from "./segment-files.ts";
import { WHOLE_LOG_NAME } from "./whole-log.ts";

const SEGMENT_BYTES = MiB;
/** A segment may grow by this much to end both streams' lines, and as much again to end one's. */
const LINE_END_BYTES_MAX = 64 * KiB;
const SEGMENT_BYTES_MAX = SEGMENT_BYTES + 2 * LINE_END_BYTES_MAX;
const NEWLINE = 0x0a;

/** A log leaves this much of the disk free, so that the store can use and rebuild its reserve. */
const FREE_BYTES_MIN = 2 * RESERVE_BYTES;
/** While the disk is full, this many segments wait in memory. */
const SEGMENTS_MIN = 2;

/** An earlier process may have sent more than it saved, so a gap after an adoption skips this much. */
const UNSAVED_BYTES_MAX = GiB;

/**
 * A checkpoint is an offset and the engine's cursor there. It is stored in an empty file's name,
 * since a rename works on a full disk.
 */
const CHECKPOINT = /^checkpoint_(\d+)_(.*)$/;

export interface RotatingLogOptions {
  /** The logs of one group share a bound on disk while they wait to be sent. */
  group: string;
  /** The task kept running without the agent, and its engine can replay its output. */
  isAdopted: boolean;
}

/**
 * The log of a service or a daemon, which keeps the newest output. A write never fails: when the log
 * is too long or the disk is full, the oldest segments go, and readers see a gap.
 */
export class RotatingLog implements RunLog {
  readonly path: string;
  readonly rotation: NonNullable<EngineRun["rotation"]>;
  readonly #workspace: Workspace;
  readonly #group: string;
  readonly #segments: SegmentFiles;
  readonly #joiner = new FrameJoiner((frame) => this.#segments.append(frame));
  /** The frame types of the streams whose last line has not ended. */
  readonly #inLine = new Set<number>();
  #checkpoint: string | undefined;
  #isCheckpointDue = true;
  /** After an adoption and until the first write, the offset from which the engine will replay. */
  #replayFrom: number | undefined;
  #triedToSaveAt = 0;
  #couldSave = true;
  #isShort = false;

  constructor(workspace: Workspace, { group, isAdopted }: RotatingLogOptions) {
    this.#workspace = workspace;
    this.#group = group;
    this.path = join(workspace.root, SEGMENTS_DIRECTORY);
    this.#segments = new SegmentFiles(this.path);
    const cursor = isAdopted ? this.#recover() : undefined;
    if (this.#segments.count === 0) this.#segments.begin(0);
    this.rotation = { cursor, markGap: () => this.#markGap() };
  }

  get size(): number {
    return this.#segments.end + this.#joiner.bytes;
  }

  get isUnsaved(): boolean {
    return this.size > 0 && (!this.#couldSave || this.#freeBytes() < FREE_BYTES_MIN);
  }

  write(stream: number, bytes: Uint8Array, options?: Parameters<EngineRun["write"]>[2]): void {
    if (bytes.length === 0) return;
    if (this.#replayFrom !== undefined) this.#rewind(this.#replayFrom);
    for (let rest = bytes; rest.length > 0; ) {
      const cut = this.#cutIn(stream, rest);
      const part = options?.isUnmerged ? rest : rest.subarray(0, cut);
      this.#joiner.add(stream, part);
      if (part.at(-1) === NEWLINE) this.#inLine.delete(stream);
      else this.#inLine.add(stream);
      if (cut !== undefined) this.#rotate(this.size);
      rest = rest.subarray(part.length);
    }
    if (options?.isUnmerged) this.#joiner.flush();
    if (options?.cursor && this.#isCheckpointDue) this.#saveCheckpoint(options.cursor);
    if (this.size - this.#triedToSaveAt > BUFFERED_BYTES_MAX) this.#saveOrDrop();
  }

  read(offset: number, lengthMax: number): LogRead {
    this.#joiner.flush();
    return this.#segments.read(offset, lengthMax);
  }

  async finish(): Promise<RunOutput> {
    this.#joiner.flush();
    const { count, contiguousFrom, end } = this.#segments;
    const summary = await OutputSummary.of(this.#segments.packed());
    // Until the engine has replayed it, the orchestrator may have output that this log lacks.
    const isWhole = count === 1 && contiguousFrom === 0 && !this.#replayFrom;
    this.#isShort = isWhole && summary.fitsReport;
    if (this.#isShort) return summary.toOutput(this.read(0, end).bytes);
    if (this.#trySave(0)) return summary.toOutput();
    const saved = new SegmentFiles(this.path);
    saved.endAt(end);
    return (await OutputSummary.of(saved.packed())).toOutput();
  }

  async finalize(): Promise<FinishedSegments | undefined> {
    if (this.#isShort) return undefined;
    if (existsSync(this.path)) {
      await this.#segments.sync();
      const { root } = this.#workspace;
      for (const directory of [this.path, root, dirname(root)]) await syncPath(directory);
      await addUnsentLog(root, this.#group);
    }
    return { path: SEGMENTS_DIRECTORY, end: this.size };
  }

  close(): void {}

  /** Returns the engine's cursor at the last checkpoint, or an empty one if there is none. */
  #recover(): string {
    if (existsSync(this.path))
      this.#checkpoint = readdirSync(this.#makeDirectory()).find((name) => CHECKPOINT.test(name));
    const [, offset = "0", cursor = ""] = CHECKPOINT.exec(this.#checkpoint ?? "") ?? [];
    this.#replayFrom = Number(offset);
    // An agent without rotation may have left this file.
    rmSync(join(this.#workspace.root, WHOLE_LOG_NAME), { force: true });
    // A shutdown marks the log as unsent, but it is now in use again.
    rmSync(join(this.#workspace.root, unsentMarker(this.#group)), { force: true });
    return decodeURIComponent(cursor);
  }

  /** How many of the bytes end the newest segment, if it ends within them. */
  #cutIn(stream: number, bytes: Uint8Array): number | undefined {
    const usedBytes = this.#segments.newestBytes + this.#joiner.bytes;
    const isOtherInLine = this.#inLine.size > Number(this.#inLine.has(stream));
    const earliest = SEGMENT_BYTES + (isOtherInLine ? LINE_END_BYTES_MAX : 0) - usedBytes;
    if (earliest >= bytes.length) return undefined;
    const latest = Math.max(1, SEGMENT_BYTES_MAX - usedBytes);
    const newline = bytes.subarray(0, latest).indexOf(NEWLINE, Math.max(0, earliest));
    if (newline >= 0) return newline + 1;
    return latest <= bytes.length ? latest : undefined;
  }

  #rotate(start: number): void {
    this.#joiner.flush();
    this.#ignoringDiskErrors(() => this.#segments.trim(ROTATED_LOG_BYTES));
    this.#segments.begin(start);
    this.#isCheckpointDue = true;
  }

  #markGap(): void {
    const from = this.#replayFrom;
    this.#replayFrom = undefined;
    this.#rotate(
      from === undefined ? this.size + 1 : Math.max(from, this.size) + UNSAVED_BYTES_MAX,
    );
  }

  #rewind(offset: number): void {
    this.#replayFrom = undefined;
    this.#segments.endAt(offset);
    this.#triedToSaveAt = offset;
  }

  #saveCheckpoint(cursor: string): void {
    this.#isCheckpointDue = false;
    this.#saveOrDrop();
    const name = `checkpoint_${this.size}_${encodeURIComponent(cursor)}`;
    this.#ignoringDiskErrors(() => {
      const path = join(this.#makeDirectory(), name);
      if (this.#checkpoint) renameSync(join(this.path, this.#checkpoint), path);
      else writeFileSync(path, "");
      this.#checkpoint = name;
    });
  }

  /** If the disk is full, the oldest segments make space for the newest. */
  #saveOrDrop(): void {
    this.#joiner.flush();
    this.#triedToSaveAt = this.size;
    while (!this.#trySave(FREE_BYTES_MIN) && this.#segments.count > SEGMENTS_MIN)
      this.#ignoringDiskErrors(() => this.#segments.dropOldest());
  }

  #trySave(freeBytesMin: number): boolean {
    this.#couldSave = false;
    if (this.#freeBytes() >= freeBytesMin) {
      this.#ignoringDiskErrors(() => {
        this.#makeDirectory();
        this.#segments.save();
        this.#couldSave = true;
      });
    }
    return this.#couldSave;
  }

  #freeBytes(): number {
    // The directory of all workspaces is itself made on first use.
    const { root } = this.#workspace;
    return diskSpaceNow(this.#workspace.exists ? root : dirname(dirname(root))).freeBytes;
  }

  #makeDirectory(): string {
    mkdirSync(this.#workspace.pathOf(SEGMENTS_DIRECTORY), { recursive: true });
    return this.path;
  }

  /** A disk that is full or failing costs output, which readers see as a gap, but never the task. */
  #ignoringDiskErrors(work: () => void): void {
    try {
      work();
    } catch (error) {
      if (codeOf(error) === undefined) throw error;
    }
  }
}
