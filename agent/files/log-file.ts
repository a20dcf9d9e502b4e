import { createHash } from "node:crypto";
import { KiB } from "../../core/base/units.ts";
import type { Content } from "./content.ts";
import type { FileStats } from "./file-stats.ts";
import { isGzip } from "./rotated-names.ts";

export const HEAD_BYTES = 256;
export const TAIL_BYTES = KiB;

/** What the checkpoint holds about a log. `head` and `tail` identify it, since inodes are reused. */
export interface Position extends FileStats {
  path: string;
  /** The path that the log had before any rotation. */
  topic: string;
  /** How many bytes have been read, after any decompression. */
  offset: number;
  /** The first bytes, in base64. */
  head: string;
  /** A hash of the last bytes before the offset. */
  tail: string;
  /** The offset is inside a line that is not sent. */
  isInSkippedLine?: boolean;
  /** A compressed log has been read to its end. */
  isRead?: boolean;
  /** The follower saw the log leave its path, so nothing was added to it unseen. */
  wasSeenToGo?: true;
  /** The file is not read, because it was rotated before the job began, or is a copy of what was read. */
  skip?: "old" | "copy";
}

/** One generation of a log, which may be renamed, copied and compressed. */
export class LogFile {
  readonly id: number;
  readonly position: Position;
  /** Present while the file is open. */
  content: Content | undefined;
  /** The stamp at which the content was last compared with the position. */
  checkedStamp: string | undefined;
  /** When the file last grew, moved or went, by the monotonic clock. */
  changedAtMs = 0;
  /** The file has been seen since the follower started, so its last size is known. */
  wasSeen = false;
  /** The last line, if it has no line feed yet, and the file's size when it was read. */
  unfinished: { text: Buffer; size: number } | undefined;

  constructor(id: number, position: Position) {
    this.id = id;
    this.position = position;
  }

  get isRotated(): boolean {
    return this.position.path !== this.position.topic;
  }

  get hasUnread(): boolean {
    const { skip, path, isRead, offset, size } = this.position;
    return !skip && (isGzip(path) ? !isRead : offset < size);
  }

  get head(): Buffer {
    return Buffer.from(this.position.head, "base64");
  }

  /** How many bytes before the offset the hash covers. */
  get tailBytes(): number {
    return Math.min(this.position.offset, TAIL_BYTES);
  }

  /** Whether bytes that were read from `tailBytes` before the offset are still this log's. */
  continuesIn(bytes: Buffer): boolean {
    const { offset, tail } = this.position;
    if (offset === this.tailBytes && !startsWith(bytes, this.head)) return false;
    return hashOf(bytes.subarray(0, this.tailBytes)) === tail;
  }

  /** Whether the content has all that was read of this log, only its start, or something else. */
  async compareWith(content: Content, head: Buffer): Promise<"same" | "shorter" | "other"> {
    if (!startsWith(head, this.head)) return startsWith(this.head, head) ? "shorter" : "other";
    const bytes = await content.read(this.position.offset - this.tailBytes, this.tailBytes);
    if (bytes.length < this.tailBytes) return "shorter";
    return hashOf(bytes) === this.position.tail ? "same" : "other";
  }

  /** `before` ends at the new offset, and has `TAIL_BYTES` unless it starts at the file's start. */
  moveTo(offset: number, before: Buffer): void {
    this.position.offset = offset;
    this.position.tail = hashOf(before.subarray(-TAIL_BYTES));
  }

  async moveToEndOf(content: Content): Promise<void> {
    const { length, last } = await content.end(TAIL_BYTES);
    this.moveTo(length, last);
  }
}

export function startsWith(bytes: Buffer, start: Buffer): boolean {
  return bytes.subarray(0, start.length).equals(start);
}

export function hashOf(bytes: Buffer): string {
  return createHash("sha256").update(bytes).digest("base64").slice(0, 22);
}
