import { existsSync } from "node:fs";
import type { Failure } from "../../core/base/failure.ts";
import { ENTRY_COST_BYTES, formatBytes } from "../../core/base/units.ts";
import type { Clock } from "../../core/platform/clock.ts";
import type { FileLeft, Reason } from "./files-left.ts";
import { PartSize } from "./part-size.ts";
import { findObstacles, matches, type UndeletedFile } from "./published-files.ts";
import {
  comesAfter,
  type Position,
  type SpoolEntry,
  type SpoolFile,
  spoolFiles,
} from "./spool-files.ts";

/** The rest of the task's disk is for directories, and for files that grow during the run. */
const DISK_RATIO = 0.98;
/** A part may be on the node's disk twice, in the result and in its archive, and must leave space. */
const FREE_SPACE_RATIO = 1 / 3;
/** The delay is in multiples of the task's time limit, so that repeated failures cost little time. */
const RETRY_AFTER_RUNS = 24;
/** When this many single files fail in a row, the task is the more likely cause. */
const LONE_FAILURES_MAX = 3;

const LIMIT_CODES = ["DiskLimit", "DiskFull", "ExecutionTimeout", "MemoryLimit", "OutputLimit"];

const UNREADABLE: Reason = { text: "the agent can't read the content or the name" };
const NO_SPACE: Reason = { text: "the node's disk has no space for a copy" };

/** What one run can hold. */
export interface RunLimits {
  diskBytes: number;
  freeBytes: number;
  /** A container may read what the agent can't. */
  readsAsAgent: boolean;
}

/** The files that one run is given. */
export interface Part {
  files: SpoolEntry[];
  /** No file has to be hidden from the task, so it gets the directories themselves. */
  isWhole: boolean;
  /** More files are waiting for another part. */
  hasMore: boolean;
  /** The part reached the spool's end, and continued from the start. */
  hasWrapped: boolean;
  /** The files that no part takes for now. */
  left: FileLeft[];
  /** The free space on the node's disk when the part was chosen. */
  freeBytes: number;
}

/** A file that broke a limit alone. It is left out for a time, or until it is smaller. */
interface FailedFile {
  size: number;
  reason: Reason;
  untilMs: number;
  /** If the node's disk was full, the file is also tried again once this much is free. */
  freeBytesNeeded: number | undefined;
}

/** Whether a run with fewer files might succeed. */
export function brokeLimit({ code }: Failure): boolean {
  return LIMIT_CODES.includes(code);
}

/**
 * Divides one task's `DeleteOncePublished` directories into parts that fit a run. Each part starts
 * where the last ended, so no file can block the others. This state is lost when the agent restarts.
 */
export class Spool {
  readonly #clock: Clock;
  #after: Position | undefined;
  #size = new PartSize();
  #loneFailures = 0;
  /** Files that the task was given and left out of its result. They only fill a part's spare space. */
  readonly #ignored = new Map<string, SpoolFile>();
  /** A run that could see the ignored files failed, so they are hidden until this time. */
  #hidesIgnoredUntilMs: number | undefined;
  /** Files that a result holds, and that could not be deleted. */
  readonly #undeleted = new Map<string, SpoolFile & FileLeft>();
  readonly #failed = new Map<string, FailedFile>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async nextPart(roots: readonly string[], limits: RunLimits): Promise<Part> {
    await this.#refresh();
    const { diskBytes, freeBytes, readsAsAgent } = limits;
    let remainingBytes = Math.min(
      DISK_RATIO * diskBytes,
      FREE_SPACE_RATIO * freeBytes,
      this.#size.bytes,
    );
    const part: Part = {
      files: [],
      isWhole: true,
      hasMore: false,
      hasWrapped: false,
      left: [],
      freeBytes,
    };
    const ignored = new Map<string, SpoolEntry>();
    for await (const file of this.#filesInTurn(roots, part)) {
      if (isListed(this.#ignored, file)) {
        ignored.set(file.path, file);
        if (this.#hidesIgnoredUntilMs !== undefined) part.isWhole = false;
        continue;
      }
      const reason = this.#whyNot(file, limits);
      if (reason) {
        part.left.push({ path: file.path, reason });
        if (file.isReadable || readsAsAgent) part.isWhole = false;
        continue;
      }
      remainingBytes -= costOf(file, part.files.at(-1));
      if (part.files.length > 0 && (remainingBytes < 0 || part.files.length >= this.#size.files))
        return { ...part, isWhole: false, hasMore: true };
      part.files.push(file);
    }
    for (const path of this.#ignored.keys()) if (!ignored.has(path)) this.#ignored.delete(path);
    // The task may want them later, as when it takes only files of a certain age.
    const offered = part.isWhole || this.#hidesIgnoredUntilMs !== undefined ? [] : ignored.values();
    for (const file of offered) {
      const bytes = costOf(file);
      if (bytes > remainingBytes || part.files.length >= this.#size.files) continue;
      remainingBytes -= bytes;
      part.files.push(file);
    }
    return part;
  }

  /** Returns whether another run should follow at once. `published` are the paths in the result. */
  noteSuccess(part: Part, published: ReadonlySet<string>): boolean {
    this.#loneFailures = 0;
    this.#size.noteSuccess();
    for (const file of part.files)
      if (!published.has(file.path)) this.#ignored.set(file.path, file);
    return this.#advance(part);
  }

  /** Returns whether another run should follow at once. */
  noteFailure(part: Part, failure: Failure, runMs: number): boolean {
    if (!brokeLimit(failure)) {
      this.#advance(part);
      return false;
    }
    const untilMs = this.#clock.monotonicMs() + RETRY_AFTER_RUNS * runMs;
    if (part.isWhole && this.#ignored.size > 0) {
      this.#hidesIgnoredUntilMs = untilMs;
      return true;
    }
    const [first, second] = part.files;
    if (!first) return false;
    if (second) {
      const bytes = part.files.reduce((sum, file) => sum + costOf(file), 0);
      this.#size.halve(part.files.length, bytes);
      return true;
    }
    const reason = { text: `a run failed with just one file (${failure.message})` };
    const freeBytesNeeded = failure.code === "DiskFull" ? part.freeBytes + first.size : undefined;
    this.#failed.set(first.path, { size: first.size, reason, untilMs, freeBytesNeeded });
    this.#size = new PartSize();
    this.#advance(part);
    return part.hasMore && ++this.#loneFailures < LONE_FAILURES_MAX;
  }

  /** Shrinks the parts, after the orchestrator had no space for a result with these files. */
  noteTooLarge(files: readonly SpoolFile[]): void {
    const bytes = files.reduce((sum, { size }) => sum + size, 0);
    if (files.length > 1) this.#size.halve(files.length, bytes);
  }

  /** Keeps later runs from publishing the same content again while it can't be deleted. */
  noteUndeleted(files: readonly UndeletedFile[]): void {
    for (const file of files) if (file.isUnchanged) this.#undeleted.set(file.path, file);
  }

  #advance({ files, hasMore, hasWrapped }: Part): boolean {
    this.#after = hasMore ? files.at(-1)?.position : undefined;
    return hasMore && !hasWrapped;
  }

  async *#filesInTurn(roots: readonly string[], part: Part): AsyncGenerator<SpoolEntry> {
    const after = this.#after;
    yield* spoolFiles(roots, after);
    if (!after) return;
    part.hasWrapped = true;
    for await (const file of spoolFiles(roots)) {
      if (comesAfter(file.position, after)) return;
      yield file;
    }
  }

  #whyNot(file: SpoolEntry, { diskBytes, freeBytes }: RunLimits): Reason | undefined {
    if (!file.isReadable) return UNREADABLE;
    if (file.size > diskBytes)
      return {
        text: `the task's disk of ${formatBytes(diskBytes)} is too small (raise Resources.Disk)`,
      };
    if (file.size > freeBytes) return NO_SPACE;
    const failed = this.#failed.get(file.path);
    const hasMoreSpace =
      failed?.freeBytesNeeded !== undefined && freeBytes >= failed.freeBytesNeeded;
    if (failed && file.size >= failed.size && !hasMoreSpace) return failed.reason;
    return isListed(this.#undeleted, file) ? this.#undeleted.get(file.path)?.reason : undefined;
  }

  /** Forgets the exclusions that have expired or no longer apply. */
  async #refresh(): Promise<void> {
    const nowMs = this.#clock.monotonicMs();
    for (const [path, { untilMs }] of this.#failed) if (untilMs <= nowMs) this.#failed.delete(path);
    if (this.#hidesIgnoredUntilMs !== undefined && this.#hidesIgnoredUntilMs <= nowMs) {
      this.#hidesIgnoredUntilMs = undefined;
      this.#ignored.clear();
    }
    const obstacles = await findObstacles([...this.#undeleted.keys()]);
    for (const [path, file] of this.#undeleted) {
      const reason = obstacles.get(path);
      if (reason && existsSync(path)) this.#undeleted.set(path, { ...file, reason });
      else this.#undeleted.delete(path);
    }
  }
}

function isListed(files: ReadonlyMap<string, SpoolFile>, file: SpoolFile): boolean {
  const listed = files.get(file.path);
  return listed !== undefined && matches(file, listed);
}

/** The disk space that a copy counts as, with the directories that the previous file did not need. */
function costOf({ size, position }: SpoolEntry, previous?: SpoolEntry): number {
  const directories = position.slice(1, -1);
  const shared = directories.findIndex((name, index) => name !== previous?.position[index + 1]);
  const added = shared < 0 ? 0 : directories.length - shared;
  return Math.max(size, ENTRY_COST_BYTES) + added * ENTRY_COST_BYTES;
}
