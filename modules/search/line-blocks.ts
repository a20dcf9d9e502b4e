import { afterLastNewline, NEWLINE, paddedBuffer } from "../shared/bytes";
import { startOfText } from "../shared/encodings";
import { CHUNK_BYTES, File } from "../shared/file";
import { LongLine } from "./long-line";

const LINE_BYTES_MAX: usize = 4 << 20;
const buffer = paddedBuffer(LINE_BYTES_MAX + 1);

/** Reads a file as blocks of whole lines, each ending in a newline. All readers share one buffer. */
export class LineBlocks {
  start: usize = buffer;
  end: usize = buffer;
  /** Replaces the block if the next line does not fit. It must be searched before `next` is called. */
  longLine: LongLine | null = null;
  private file: File;
  private offset: i64 = 0;
  private filledUpTo: usize = buffer;
  /** The buffer has no newline between `end` and here. */
  private checkedUpTo: usize = buffer;
  private isAtEnd: bool = false;

  constructor(file: File) {
    this.file = file;
  }

  /** Call this first. Returns false if the file's encoding can't be searched. */
  begin(): bool {
    this.readMore();
    const start = startOfText(this.file, buffer, this.filledUpTo - buffer);
    this.end = buffer + max(start, 0);
    this.checkedUpTo = this.end;
    return start >= 0;
  }

  next(): bool {
    this.keepUnfinishedLine();
    while (true) {
      const fresh = this.checkedUpTo;
      this.checkedUpTo = this.filledUpTo;
      this.end = afterLastNewline(fresh, this.filledUpTo);
      if (this.end > fresh) return true;
      if (this.filledUpTo - buffer > LINE_BYTES_MAX) break;
      if (this.isAtEnd) return this.filledUpTo > buffer && this.endLineAt(this.filledUpTo);
      this.readMore();
    }
    this.longLine = new LongLine(this.file, this.offset - i64(this.filledUpTo - buffer));
    this.end = this.filledUpTo;
    return true;
  }

  private readMore(): void {
    const wanted = min(buffer + LINE_BYTES_MAX + 1 - this.filledUpTo, CHUNK_BYTES);
    const count = this.file.fill(this.offset, this.filledUpTo, wanted);
    this.isAtEnd = count < wanted;
    this.offset += count;
    this.filledUpTo += count;
  }

  private keepUnfinishedLine(): void {
    const shift = this.end - buffer;
    if (shift > 0) memory.copy(buffer, this.end, this.filledUpTo - this.end);
    this.filledUpTo -= shift;
    this.checkedUpTo -= shift;
    this.end = buffer;
    const longLine = this.longLine;
    if (longLine) this.offset = longLine.nextOffset;
    this.longLine = null;
  }

  private endLineAt(address: usize): bool {
    store<u8>(address, NEWLINE);
    this.end = address + 1;
    this.filledUpTo = this.end;
    this.checkedUpTo = this.end;
    return true;
  }
}
