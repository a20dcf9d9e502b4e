import {
  appendFileSync,
  closeSync,
  existsSync,
  openSync,
  readdirSync,
  readSync,
  rmSync,
  statSync,
  truncateSync,
} from "node:fs";
import { join } from "node:path";
import { codeOf } from "../../core/base/errors.ts";
import { packSegment } from "../../core/base/frames.ts";
import { syncPath, unlessMissing } from "../../core/platform/files.ts";
import type { LogRead } from "./run-log.ts";

interface Segment {
  start: number;
  size: number;
  /** How much of the segment is in its file. Absent if it has no file yet. */
  savedBytes?: number;
  unsaved: Uint8Array[];
}

const endOf = (segment: Segment | undefined): number =>
  segment ? segment.start + segment.size : 0;

/**
 * The segments of a rotated log, each in a file that is named by its offset. A byte is written once
 * and never copied. The calls are synchronous, which limits a task to the speed of the disk.
 */
export class SegmentFiles {
  readonly #directory: string;
  /** Oldest first. */
  readonly #segments: Segment[] = [];

  /** Loads the segments that are already in the directory. */
  constructor(directory: string) {
    this.#directory = directory;
    for (const name of existsSync(directory) ? readdirSync(directory) : []) {
      if (!/^\d+$/.test(name)) continue;
      const { size } = statSync(join(directory, name));
      this.#segments.push({ start: Number(name), size, savedBytes: size, unsaved: [] });
    }
    this.#segments.sort((a, b) => a.start - b.start);
  }

  get count(): number {
    return this.#segments.length;
  }

  get end(): number {
    return endOf(this.#segments.at(-1));
  }

  get newestBytes(): number {
    return this.#segments.at(-1)?.size ?? 0;
  }

  get totalBytes(): number {
    return this.#segments.reduce((sum, { size }) => sum + size, 0);
  }

  /** The offset from which no byte is missing up to the end. */
  get contiguousFrom(): number {
    const isAfterGap = ({ start }: Segment, index: number): boolean =>
      start !== endOf(this.#segments[index - 1]);
    return this.#segments.findLast(isAfterGap)?.start ?? 0;
  }

  begin(start: number): void {
    if (this.#segments.at(-1)?.start !== start)
      this.#segments.push({ start, size: 0, unsaved: [] });
  }

  /** Adds to the newest segment, in memory. */
  append(bytes: Uint8Array): void {
    const newest = this.#segments.at(-1) as Segment;
    newest.unsaved.push(bytes);
    newest.size += bytes.length;
  }

  /** @throws if the disk refuses. What was not written stays in memory. */
  save(): void {
    for (const segment of this.#segments) {
      if (segment.savedBytes === segment.size) continue;
      const path = this.#pathOf(segment);
      try {
        appendFileSync(path, Buffer.concat(segment.unsaved));
      } catch (error) {
        if (existsSync(path)) truncateSync(path, segment.savedBytes ?? 0);
        throw error;
      }
      segment.savedBytes = segment.size;
      segment.unsaved = [];
    }
  }

  /** Removes the oldest segments until the rest fit in that many bytes. */
  trim(keptBytes: number): void {
    for (let bytes = this.totalBytes; bytes > keptBytes; ) bytes -= this.dropOldest();
  }

  /** Returns how many bytes that has freed. */
  dropOldest(): number {
    const oldest = this.#segments.shift();
    if (oldest) rmSync(this.#pathOf(oldest), { force: true });
    return oldest?.size ?? 0;
  }

  /** Makes a saved log end at the offset, by removing what is past it or by leaving a gap before it. */
  endAt(offset: number): void {
    for (const later of this.#segments.filter(({ start }) => start > offset)) {
      rmSync(this.#pathOf(later), { force: true });
      this.#segments.pop();
    }
    const newest = this.#segments.at(-1);
    if (!newest || this.end < offset) this.begin(offset);
    else if (this.end > offset) {
      newest.size = offset - newest.start;
      newest.savedBytes = newest.size;
      truncateSync(this.#pathOf(newest), newest.size);
    }
  }

  read(wanted: number, lengthMax: number): LogRead {
    const found = this.#segments.findIndex((each) => endOf(each) > wanted);
    const index = found < 0 ? this.count - 1 : found;
    const segment = this.#segments[index] as Segment;
    const offset = Math.max(wanted, segment.start);
    const bytes = this.#bytesOf(segment, offset - segment.start, lengthMax);
    const place = { segment: segment.start, after: endOf(this.#segments[index - 1]) };
    if (bytes) return { offset, bytes, place };
    // A segment that can't be read becomes a gap, so that it does not hold up newer output.
    if (index === this.count - 1) this.begin(this.end);
    this.#segments.splice(index, 1);
    return this.read(wanted, lengthMax);
  }

  /** All that is kept, in the form of a stored log. */
  *packed(): Generator<Uint8Array> {
    for (const segment of this.#segments) {
      const bytes = this.#bytesOf(segment, 0, segment.size);
      if (bytes) yield packSegment(segment.start, bytes);
    }
  }

  async sync(): Promise<void> {
    for (const segment of this.#segments)
      if (segment.savedBytes) await unlessMissing(syncPath(this.#pathOf(segment)));
  }

  #bytesOf(segment: Segment, from: number, lengthMax: number): Uint8Array | undefined {
    const { savedBytes = 0, unsaved } = segment;
    const saved = Buffer.allocUnsafe(Math.max(0, Math.min(savedBytes - from, lengthMax)));
    if (saved.length > 0 && !fillFromFile(saved, this.#pathOf(segment), from)) return undefined;
    const start = Math.max(0, from - savedBytes);
    const rest = Buffer.concat(unsaved).subarray(start, start + lengthMax - saved.length);
    return rest.length === 0 ? saved : Buffer.concat([saved, rest]);
  }

  #pathOf({ start }: Segment): string {
    return join(this.#directory, String(start));
  }
}

/** Returns false if the file is gone, damaged or too short. */
function fillFromFile(buffer: Buffer, path: string, position: number): boolean {
  let fd: number | undefined;
  try {
    fd = openSync(path, "r");
    return readSync(fd, buffer, 0, buffer.length, position) === buffer.length;
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "EIO") return false;
    throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
