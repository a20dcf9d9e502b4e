import { NEWLINE, nextNewline, paddedBuffer } from "../shared/bytes";
import { CHUNK_BYTES, File } from "../shared/file";
import { printRange } from "../shared/output";
import { Matcher } from "./matcher";

const piece = paddedBuffer(CHUNK_BYTES);

/** A line that is too long to hold in memory. It is read once to search it, and again to print it. */
export class LongLine {
  /** The offset of the next line. It is known once the line has been searched. */
  nextOffset: i64;
  private file: File;
  private offset: i64;
  private pieceEnd: usize = piece;
  private isOver: bool = false;

  constructor(file: File, offset: i64) {
    this.file = file;
    this.offset = offset;
    this.nextOffset = offset;
  }

  matches(matcher: Matcher): bool {
    let isMatch = false;
    matcher.beginLine();
    while (this.readPiece()) isMatch = isMatch || matcher.matchesWith(piece, this.pieceEnd);
    return isMatch;
  }

  print(): void {
    this.nextOffset = this.offset;
    this.isOver = false;
    while (this.readPiece()) printRange(piece, this.pieceEnd);
  }

  /** The last piece ends in a newline, even if the file does not. */
  private readPiece(): bool {
    if (this.isOver) return false;
    const count = this.file.read(this.nextOffset, piece, CHUNK_BYTES);
    if (count === 0) {
      store<u8>(piece, NEWLINE);
      this.pieceEnd = piece + 1;
    } else {
      this.pieceEnd = min(nextNewline(piece, piece + count) + 1, piece + count);
      this.nextOffset += this.pieceEnd - piece;
    }
    this.isOver = load<u8>(this.pieceEnd - 1) === NEWLINE;
    return true;
  }
}
