import { isUtf8 } from "node:buffer";
import { formatBytes, MiB } from "../../../../../../core/base/units.ts";
import type { Files, Listed } from "../files.ts";
import { type ByteSource, CHUNK_BYTES, openBytes, readerOfUtf8 } from "./byte-source.ts";

export const LINE_BYTES_MAX = 16 * MiB;

export const [TAB, LF, CR, SPACE, QUOTE] = [9, 10, 13, 32, 34];

export type OnUnreadable = (line: number, reason: string) => void;

/**
 * A window on a text file, as UTF-8. The bytes from `at` to `limit` are whole lines that each end in
 * a line feed, so a parser's loops need no other check for the end.
 */
export class Lines {
  bytes: Buffer;
  at = 0;
  limit = 0;
  /** The number of the line at `at`. Whoever moves `at` keeps it up to date. */
  line = 1;
  /** The file's last line has no line break of its own, and it is the one that ends at `limit`. */
  isUnterminated = false;
  /** False if some line in the window is not valid UTF-8. */
  isValid = true;
  onUnreadable: OnUnreadable;
  readonly #source: ByteSource;
  readonly #read: () => Buffer;
  #end = 0;
  #hasEnded = false;
  #endsLinesWithCr: boolean | undefined;

  constructor(
    files: Files,
    file: Listed,
    encoding: string | undefined,
    onUnreadable: OnUnreadable,
  ) {
    this.#source = openBytes(files, file);
    this.#read = readerOfUtf8(this.#source, encoding);
    this.bytes = Buffer.allocUnsafe(Math.min(file.size + 1, 2 * CHUNK_BYTES));
    this.onUnreadable = onUnreadable;
  }

  hasLine(): boolean {
    if (this.at < this.limit || this.extend()) return true;
    if (this.#source.isCutShort) this.onUnreadable(this.line, "The gzip file is cut short");
    return false;
  }

  /** Adds at least one line to the window, and moves `at` to 0. Returns false if none is left or fits. */
  extend(): boolean {
    if (this.#hasEnded) return false;
    this.bytes.copyWithin(0, this.at, this.#end);
    this.limit -= this.at;
    this.#end -= this.at;
    this.at = 0;
    for (let isTooLong = false; ; ) {
      if (this.#end > LINE_BYTES_MAX) {
        if (this.limit > 0) return false;
        if (!isTooLong)
          this.onUnreadable(this.line++, `The line is longer than ${formatBytes(LINE_BYTES_MAX)}`);
        [isTooLong, this.#end] = [true, 0];
      }
      let chunk = this.#nextChunk();
      if (chunk.length === 0) return this.#finish();
      if (isTooLong) {
        const end = chunk.indexOf(LF);
        if (end < 0) continue;
        [isTooLong, chunk] = [false, chunk.subarray(end + 1)];
      }
      this.#append(chunk);
      const last = chunk.lastIndexOf(LF);
      if (last >= 0) return this.#setLimit(this.#end - chunk.length + last + 1);
    }
  }

  /** Moves past the line at `at`, and returns where its text ends. */
  takeLine(): number {
    const start = this.at;
    const end = this.bytes.indexOf(LF, start);
    this.at = end + 1;
    this.line++;
    return end > start && this.bytes[end - 1] === CR ? end - 1 : end;
  }

  /** Whether the line that was just passed is the last, and lacks its line break. */
  get wasUnterminated(): boolean {
    return this.isUnterminated && this.at === this.limit;
  }

  /** A file system that lost power leaves zeros where the last writes should be. */
  skipZeros(): void {
    if (this.bytes[this.at] !== 0) return;
    while (this.bytes[this.at] === 0) this.at++;
    this.onUnreadable(this.line, "The line starts with zero bytes, where data was lost");
  }

  close(): void {
    this.#source.close();
  }

  #nextChunk(): Buffer {
    const chunk = this.#read();
    this.#endsLinesWithCr ??= !chunk.includes(LF) && chunk.subarray(0, -1).includes(CR);
    if (this.#endsLinesWithCr)
      for (let at = chunk.indexOf(CR); at >= 0; at = chunk.indexOf(CR, at)) chunk[at] = LF;
    return chunk;
  }

  #finish(): boolean {
    this.#hasEnded = true;
    if (this.#end === this.limit || this.#source.isCutShort) return false;
    this.#append(Buffer.of(LF));
    this.isUnterminated = true;
    return this.#setLimit(this.#end);
  }

  #append(chunk: Buffer): void {
    if (this.#end + chunk.length > this.bytes.length) {
      const larger = Buffer.allocUnsafe(2 * this.#end + chunk.length);
      this.bytes.copy(larger, 0, 0, this.#end);
      this.bytes = larger;
    }
    this.#end += chunk.copy(this.bytes, this.#end);
  }

  #setLimit(limit: number): true {
    this.isValid =
      (this.isValid || this.limit === 0) && isUtf8(this.bytes.subarray(this.limit, limit));
    this.limit = limit;
    return true;
  }
}
