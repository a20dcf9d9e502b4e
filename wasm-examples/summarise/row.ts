const QUOTE: u8 = 34;
const SPACE: u8 = 32;
const TAB: u8 = 9;
const FORM_FEED: u8 = 12;
/** In UTF-8, read as little-endian numbers. */
const NO_BREAK_SPACE: u16 = 0xa0c2;
const BYTE_ORDER_MARK: u32 = 0xbfbbef;

/** The cells of a line, as addresses in `text`. It makes no strings, which are slow to allocate. */
export class Row {
  cellCount: i32 = 0;
  private text: usize;
  private bounds: usize[] = [];

  constructor(bytesMax: i32) {
    this.text = heap.alloc(bytesMax + 4);
  }

  /** Splits at the separator, except between quotes. The quotes and outer spaces are dropped. */
  split(from: usize, end: usize, separator: u8): void {
    this.cellCount = 0;
    let start = this.text;
    let to = start;
    let isQuoted = false;
    for (let at = from; at < end; at++) {
      const byte = load<u8>(at);
      if (byte === QUOTE) isQuoted = !isQuoted;
      else if (byte !== separator || isQuoted) store<u8>(to++, byte);
      else {
        this.addCell(start, to);
        start = to;
      }
    }
    this.addCell(start, to);
  }

  startOf(cell: i32): usize {
    return this.bounds[2 * cell];
  }

  endOf(cell: i32): usize {
    return this.bounds[2 * cell + 1];
  }

  textOf(cell: i32): string {
    return String.UTF8.decodeUnsafe(this.startOf(cell), this.endOf(cell) - this.startOf(cell));
  }

  isEmptyFrom(first: i32): bool {
    for (let cell = first; cell < this.cellCount; cell++)
      if (this.endOf(cell) > this.startOf(cell)) return false;
    return true;
  }

  private addCell(from: usize, to: usize): void {
    let start = to;
    let end = to;
    for (let at = from; at < to; ) {
      const spaceBytes = spaceBytesAt(at);
      if (spaceBytes > 0) at += spaceBytes;
      else {
        start = min(start, at);
        end = ++at;
      }
    }
    this.bounds[2 * this.cellCount] = start;
    this.bounds[2 * this.cellCount++ + 1] = end;
  }
}

function spaceBytesAt(at: usize): usize {
  const byte = load<u8>(at);
  if (byte < 128) return byte === SPACE || (byte >= TAB && byte <= FORM_FEED) ? 1 : 0;
  if (load<u16>(at) === NO_BREAK_SPACE) return 2;
  return (load<u32>(at) & 0xffffff) === BYTE_ORDER_MARK ? 3 : 0;
}
