// Tells from a file's first bytes that its lines can't be read as ASCII or UTF-8.
import { File } from "./file";
import { complain, warn } from "./report";

const HEAD_BYTES: usize = 32;
/** Fewer bytes than this may look like UTF-16 by chance. */
const UNMARKED_BYTES_MIN: usize = 8;
const head = memory.data(32);

/** The first bytes of gzip, xz, zstd, bzip2 and zip, as little-endian numbers under a mask. */
const COMPRESSED: u32[] = [0x088b1f, 0x587a37fd, 0xfd2fb528, 0x00685a42, 0x04034b50];
const COMPRESSED_MASKS: u32[] = [0xffffff, 0xffffffff, 0xffffffff, 0xffffff, 0xffffffff];

/**
 * Answers where the text starts, which is after a UTF-8 byte order mark, or -1 for UTF-16 and UTF-32.
 * A compressed file is no failure, since most directories of logs have some.
 */
export function startOfText(file: File): i64 {
  memory.fill(head, 0, HEAD_BYTES);
  const count = file.read(0, head, HEAD_BYTES);
  const first = load<u32>(head);
  const mark = first & 0xffff;
  if (mark === 0xfeff || mark === 0xfffe || first === 0xfffe0000 || isAsciiInUtf16(count)) {
    complain(
      `${file.path}: not read, since it is UTF-16 or UTF-32. Convert it, as with iconv -f UTF-16 -t UTF-8`,
    );
    return -1;
  }
  for (let at = 0; at < COMPRESSED.length; at++) {
    if ((first & COMPRESSED_MASKS[at]) === COMPRESSED[at])
      warn(`${file.path}: it is compressed, so the text in it is not read`);
  }
  return (first & 0xffffff) === 0xbfbbef ? 3 : 0;
}

/** A log that was rotated or appended to has no byte order mark. */
function isAsciiInUtf16(count: usize): bool {
  const shift: u16 = load<u8>(head) === 0 ? 8 : 0;
  let asciiBytes: usize = 0;
  for (let at: usize = 0; at + 1 < count; at += 2) {
    const unit = rotr<u16>(load<u16>(head + at), shift);
    if ((unit >= 0x20 && unit <= 0x7e) || unit === 9 || unit === 10 || unit === 13) asciiBytes += 2;
  }
  // Some characters of a log's first line may be accented.
  return count >= UNMARKED_BYTES_MIN && asciiBytes * 4 >= count * 3;
}
