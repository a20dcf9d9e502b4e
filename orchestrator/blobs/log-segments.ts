import { createReadStream } from "node:fs";
import { appendFile, readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { codeOf, DunlinError } from "../../core/base/errors.ts";
import {
  type Chunks,
  type LogChunk,
  packSegment,
  ROTATED_LOG_BYTES,
} from "../../core/base/frames.ts";
import { formatBytes, MiB } from "../../core/base/units.ts";
import { sizeOf, unlessMissing } from "../../core/platform/files.ts";
import { KeyedMutex } from "../../core/platform/turns.ts";
import type { SegmentPlace, UploadRef } from "../../core/protocol/transfers.ts";

/** An agent's segments are about 1 MiB, except for those that end at a gap. */
const SEGMENT_BYTES_MAX = 4 * MiB;
const SEGMENTS_MAX = 1024;

interface Segment {
  start: number;
  size: number;
}

interface Log {
  upload: UploadRef;
  /** Oldest first. */
  segments: Segment[];
}

/** Live rotated logs, one file for each segment. A log only grows, so a node never resends what was trimmed. */
export class LogSegments {
  readonly #directory: string;
  readonly #logs = new Map<string, Log>();
  readonly #turns = new KeyedMutex();

  private constructor(directory: string) {
    this.#directory = directory;
  }

  static async open(directory: string): Promise<LogSegments> {
    const store = new LogSegments(directory);
    for (const name of await readdir(directory)) {
      const upload = uploadNamed(name);
      const start = /^(?:[^.]+\.){5}(\d+)$/.exec(name)?.[1];
      if (upload?.kind !== "log" || start === undefined) continue;
      const size = (await sizeOf(join(directory, name))) ?? 0;
      store.#add(upload, { start: Number(start), size });
    }
    for (const { segments } of store.#logs.values()) segments.sort((a, b) => a.start - b.start);
    return store;
  }

  get totalBytes(): number {
    return this.list().reduce((sum, { bytes }) => sum + bytes, 0);
  }

  list(): { upload: UploadRef; bytes: number }[] {
    return [...this.#logs.values()].map(({ upload }) => ({ upload, bytes: this.bytesOf(upload) }));
  }

  bytesOf(upload: UploadRef): number {
    return this.#segmentsOf(upload).reduce((sum, { size }) => sum + size, 0);
  }

  /** The offset of each segment that is kept, oldest first. */
  startsOf(upload: UploadRef): number[] {
    return this.#segmentsOf(upload).map(({ start }) => start);
  }

  /** The offset of the next byte that the log expects. */
  endOf(upload: UploadRef): number {
    const newest = this.#segmentsOf(upload).at(-1);
    return newest ? newest.start + newest.size : 0;
  }

  /** Appends the bytes if they continue the log. Either way, returns the log's end. */
  async append(
    upload: UploadRef,
    offset: number,
    { segment, after }: SegmentPlace,
    chunks: Chunks,
  ): Promise<number> {
    if (offset === segment) await this.#inTurn(upload, () => this.#begin(upload, segment, after));
    let at = offset;
    for await (const chunk of chunks) {
      if (!(await this.#inTurn(upload, () => this.#write(upload, at, chunk)))) break;
      at += chunk.length;
    }
    return this.endOf(upload);
  }

  /** Reads the log from a reader's position. Each later segment is read from its start. */
  async *read(
    upload: UploadRef,
    { segment: first, offset: firstOffset }: Pick<LogChunk, "segment" | "offset">,
  ): AsyncGenerator<LogChunk> {
    const wanted = this.#segmentsOf(upload).filter(({ start }) => start >= first);
    for (const { start: segment, size } of wanted) {
      let offset = segment === first ? firstOffset : segment;
      if (size === 0) yield { segment, offset, bytes: new Uint8Array() };
      if (offset >= segment + size) continue;
      try {
        const range = { start: offset - segment, end: size - 1 };
        for await (const bytes of createReadStream(this.#pathOf(upload, segment), range)) {
          yield { segment, offset, bytes };
          offset += bytes.length;
        }
      } catch (error) {
        // The segment was trimmed meanwhile. The reader sees a gap before the next segment.
        if (codeOf(error) !== "ENOENT") throw error;
      }
    }
  }

  /** The remaining segments, in the format of a stored log. */
  async *packed(upload: UploadRef): AsyncGenerator<Uint8Array> {
    for (const start of this.startsOf(upload)) {
      const bytes = await unlessMissing(readFile(this.#pathOf(upload, start)));
      if (bytes) yield packSegment(start, bytes);
    }
  }

  /** Removes the oldest segments, but never the newest one. Returns how many bytes that freed. */
  trim(upload: UploadRef, keptBytes: number): Promise<number> {
    return this.#inTurn(upload, () => this.#trim(upload, keptBytes));
  }

  /** Removes the segments that reach past the offset, by default all of them. */
  discard(upload: UploadRef, offset = -1): Promise<void> {
    return this.#inTurn(upload, async () => {
      for (const segment of [...this.#segmentsOf(upload)].reverse())
        if (segment.start + segment.size > offset) await this.#remove(upload, segment);
    });
  }

  async #begin(upload: UploadRef, start: number, after: number): Promise<void> {
    const end = this.endOf(upload);
    if (end < after || end > start || this.#segmentsOf(upload).at(-1)?.start === start) return;
    await this.#trim(upload, ROTATED_LOG_BYTES);
    await appendFile(this.#pathOf(upload, start), "", { mode: 0o600 });
    this.#add(upload, { start, size: 0 });
  }

  async #write(upload: UploadRef, offset: number, chunk: Uint8Array): Promise<boolean> {
    const newest = this.#segmentsOf(upload).at(-1);
    if (!newest || offset !== this.endOf(upload)) return false;
    if (newest.size + chunk.length > SEGMENT_BYTES_MAX) {
      throw new DunlinError(
        "TooLarge",
        `A segment of the log is larger than ${formatBytes(SEGMENT_BYTES_MAX)}`,
        "Begin a new segment.",
      );
    }
    const path = this.#pathOf(upload, newest.start);
    try {
      await appendFile(path, chunk);
      newest.size += chunk.length;
    } catch (error) {
      // A full disk may have taken a part of the chunk.
      newest.size = (await sizeOf(path)) ?? 0;
      throw error;
    }
    return true;
  }

  async #trim(upload: UploadRef, keptBytes: number): Promise<number> {
    const segments = this.#segmentsOf(upload);
    const bytesBefore = this.bytesOf(upload);
    let bytes = bytesBefore;
    for (const oldest of segments.slice(0, -1)) {
      if (bytes <= keptBytes && segments.length < SEGMENTS_MAX) break;
      await this.#remove(upload, oldest);
      bytes -= oldest.size;
    }
    return bytesBefore - bytes;
  }

  #add(upload: UploadRef, segment: Segment): void {
    const log = this.#logs.get(nameOf(upload)) ?? { upload, segments: [] };
    log.segments.push(segment);
    this.#logs.set(nameOf(upload), log);
  }

  async #remove(upload: UploadRef, segment: Segment): Promise<void> {
    await rm(this.#pathOf(upload, segment.start), { force: true });
    const segments = this.#segmentsOf(upload);
    segments.splice(segments.indexOf(segment), 1);
    if (segments.length === 0) this.#logs.delete(nameOf(upload));
  }

  #segmentsOf(upload: UploadRef): Segment[] {
    return this.#logs.get(nameOf(upload))?.segments ?? [];
  }

  #inTurn<T>(upload: UploadRef, work: () => Promise<T>): Promise<T> {
    return this.#turns.take(nameOf(upload), work);
  }

  #pathOf(upload: UploadRef, start: number): string {
    return join(this.#directory, `${nameOf(upload)}.${start}`);
  }
}

/** The name of an upload's file. The names of its segments start with it. */
export function nameOf({ jobId, jobVersion, executionId, run, kind }: UploadRef): string {
  return [executionId, run, kind, jobId, jobVersion].join(".");
}

/** The upload to which a file or a segment belongs, if any. */
export function uploadNamed(name: string): UploadRef | undefined {
  const [executionId = "", run, kind, jobId = "", jobVersion] = name.split(".");
  if (kind !== "log" && kind !== "result") return undefined;
  return { jobId, jobVersion: Number(jobVersion), executionId, run: Number(run), kind };
}
