import { afterLastNewline, NEWLINE } from "../shared/bytes";
import { CHUNK_BYTES, File } from "../shared/file";
import { LongLine } from "./long-line";

const LINE_BYTES_MAX: usize = 4 << 20;
const buffer = heap.alloc(LINE_BYTES_MAX + 1);

/** Reads a file as blocks of whole lines, each ending in a newline. All readers share one buffer. */
export class LineBlocks {
  start: usize = buffer;
  end: usize = buffer;
  /** Replaces the block if the next line does not fit. It must be searched before `next` is called. */
  longLine: LongLine | null = null;
  private file: File;
  private offset: i64;
  private filledUpTo: usize = buffer;

  constructor(file: File, offset: i64) {
    this.file = file;
    this.offset = offset;
  }

  next(): bool {
    this.keepUnfinishedLine();
    while (this.filledUpTo - buffer <= LINE_BYTES_MAX) {
      const fresh = this.filledUpTo;
      const freeBytes = buffer + LINE_BYTES_MAX + 1 - fresh;
      const count = this.file.read(this.offset, fresh, min(freeBytes, CHUNK_BYTES));
      if (count === 0) return fresh > buffer && this.endLineAt(fresh);
      this.offset += count;
      this.filledUpTo += count;
      this.end = afterLastNewline(fresh, this.filledUpTo);
      if (this.end > fresh) return true;
    }
    this.longLine = new LongLine(this.file, this.offset - i64(this.filledUpTo - buffer));
    this.end = this.filledUpTo;
    return true;
  }

  private keepUnfinishedLine(): void {
    const count = this.filledUpTo - this.end;
    memory.copy(buffer, this.end, count);
    this.filledUpTo = buffer + count;
    this.end = buffer;
    const longLine = this.longLine;
    if (longLine) this.offset = longLine.nextOffset;
    this.longLine = null;
  }

  private endLineAt(address: usize): bool {
    store<u8>(address, NEWLINE);
    this.end = address + 1;
    this.filledUpTo = this.end;
    return true;
  }
}
