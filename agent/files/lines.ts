const [LF, CR] = [0x0a, 0x0d];

/** How a log's bytes divide into lines, and become UTF-8. */
export interface LineFormat {
  /** The length of the byte-order mark. */
  markBytes: number;
  unitBytes: number;
  /** The index after the next line feed, or -1. `from` must be at the start of a code unit. */
  endOfLine(bytes: Buffer, from: number): number;
  toUtf8(bytes: Buffer): Buffer;
}

function utf8(markBytes: number): LineFormat {
  return {
    markBytes,
    unitBytes: 1,
    endOfLine: (bytes, from) => bytes.indexOf(LF, from) + 1 || -1,
    toUtf8: (bytes) => bytes,
  };
}

function utf16(label: string, lineFeed: Buffer): LineFormat {
  const decoder = new TextDecoder(label, { ignoreBOM: true });
  return {
    markBytes: 2,
    unitBytes: 2,
    endOfLine(bytes, from) {
      let index = bytes.indexOf(lineFeed, from);
      while (index >= 0 && (index - from) % 2 === 1) index = bytes.indexOf(lineFeed, index + 1);
      return index < 0 ? -1 : index + 2;
    },
    toUtf8: (bytes) => Buffer.from(decoder.decode(bytes)),
  };
}

/** The format that a file's byte-order mark names. Without a mark, the bytes are passed on as they are. */
export function formatOf(head: Buffer): LineFormat {
  const mark = head.toString("hex", 0, 3);
  if (mark.startsWith("fffe")) return utf16("utf-16le", Buffer.of(LF, 0));
  if (mark.startsWith("feff")) return utf16("utf-16be", Buffer.of(0, LF));
  return utf8(mark === "efbbbf" ? 3 : 0);
}

/** A line's text in UTF-8, without its LF or CRLF. */
export function textOf(format: LineFormat, bytes: Buffer, start: number, end: number): Buffer {
  if (format.unitBytes > 1) {
    const text = format.toUtf8(bytes.subarray(start, end));
    return textOf(utf8(0), text, 0, text.length);
  }
  let last = end;
  if (bytes[last - 1] === LF) last--;
  if (last > start && bytes[last - 1] === CR) last--;
  return bytes.subarray(start, last);
}

/** Skips the zeros that a power cut leaves, or a writer that keeps its offset after a truncation. */
export function afterZeros({ unitBytes }: LineFormat, bytes: Buffer, from: number): number {
  let index = from;
  while (bytes[index] === 0 && bytes[index + unitBytes - 1] === 0) index += unitBytes;
  return index;
}
