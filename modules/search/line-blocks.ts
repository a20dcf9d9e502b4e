import { afterLastNewline, NEWLINE } from "../shared/bytes";
import { CHUNK_BYTES, File } from "../shared/file";

export const LINE_MIB_MAX = 4;
const LINE_BYTES_MAX: usize = usize(LINE_MIB_MAX) << 20;
const buffer = heap.alloc(LINE_BYTES_MAX + 1);

/** Reads a file as blocks of whole lines, each ending in a newline. All readers share one buffer. */
export class LineBlocks {
  start: usize = buffer;
  end: usize = buffer;
  /** The block is a piece of a line that is too long, and the next block goes on with that line. */
  isCut: bool = false;
  private file: File;
  private offset: i64 = 0;
  private filledUpTo: usize = buffer;

  constructor(file: File) {
    this.file = file;
  }

  next(): bool {
    this.keepUnfinishedLine();
    while (this.filledUpTo - buffer <= LINE_BYTES_MAX) {
      const fresh = this.filledUpTo;
      const room = buffer + LINE_BYTES_MAX + 1 - fresh;
      const count = this.file.read(this.offset, fresh, min(room, CHUNK_BYTES));
      if (count === 0) return fresh > buffer && this.endLineAt(fresh);
      this.offset += count;
      this.filledUpTo += count;
      this.end = afterLastNewline(fresh, this.filledUpTo);
      if (this.end > fresh) return true;
    }
    // The newline takes the place of the last byte, which is read again for the next piece.
    this.offset--;
    this.isCut = true;
    return this.endLineAt(buffer + LINE_BYTES_MAX);
  }

  private keepUnfinishedLine(): void {
    const count = this.filledUpTo - this.end;
    memory.copy(buffer, this.end, count);
    this.filledUpTo = buffer + count;
    this.end = buffer;
    this.isCut = false;
  }

  private endLineAt(address: usize): bool {
    store<u8>(address, NEWLINE);
    this.end = address + 1;
    this.filledUpTo = this.end;
    return true;
  }
}
