// Detects, from a file's first and last bytes, that its lines are not ASCII or UTF-8.
import { NEWLINE } from "./bytes";
import { CHUNK_BYTES, File } from "./file";
import { reportError, warn } from "./report";

const SAMPLE_BYTES: usize = 32;
/** Fewer bytes than this may look like UTF-16 by chance. */
const UNMARKED_BYTES_MIN: usize = 8;
/** The code points below this cover Latin, Greek, Cyrillic, Hebrew and Arabic. */
const ALPHABETS_END: u32 = 0x900;
const head = memory.data(32);
const ending = memory.data(8);

/** The first bytes of gzip, xz, zstd, bzip2 and zip, as little-endian numbers under a mask. */
const COMPRESSED: u32[] = [0x088b1f, 0x587a37fd, 0xfd2fb528, 0x00685a42, 0x04034b50];
const COMPRESSED_MASKS: u32[] = [0xffffff, 0xffffffff, 0xffffffff, 0xffffff, 0xffffffff];

/**
 * Returns the offset of the text, after any UTF-8 byte order mark, or -1 for UTF-16 and UTF-32.
 * A compressed file gives only a warning, because most log directories have some. The caller has
 * filled `chunk` from the file's start, with `chunkBytes` of the `CHUNK_BYTES` that it asked for.
 */
export function startOfText(file: File, chunk: usize, chunkBytes: usize): i32 {
  memory.fill(head, 0, SAMPLE_BYTES);
  memory.fill(ending, 0, 8);
  const count = min(chunkBytes, SAMPLE_BYTES);
  memory.copy(head, chunk, count);
  if (chunkBytes === CHUNK_BYTES) {
    const size = file.status().size;
    if (size >= 8) file.read(size - 8, ending, 8);
  } else if (chunkBytes >= 8) memory.copy(ending, chunk + chunkBytes - 8, 8);
  const first = load<u32>(head);
  for (let at = 0; at < COMPRESSED.length; at++) {
    if ((first & COMPRESSED_MASKS[at]) !== COMPRESSED[at]) continue;
    warn(`${file.path}: it is compressed, so the text in it is not read`);
    return 0;
  }
  for (let width: usize = 2; width <= 4; width += 2) {
    if (!isWideText(count, width, false) && !isWideText(count, width, true)) continue;
    reportError(
      `${file.path}: not read, since it is UTF-16 or UTF-32. Convert it, as with iconv -f UTF-16 -t UTF-8`,
    );
    return -1;
  }
  return (first & 0xffffff) === 0xbfbbef ? 3 : 0;
}

/** A rotated log may have no byte order mark, so its first and last characters are checked too. */
function isWideText(count: usize, width: usize, isBigEndian: bool): bool {
  if (count >= width && unitAt(head, width, isBigEndian) === 0xfeff) return true;
  const beforeLast = unitAt(ending + 8 - 2 * width, width, isBigEndian);
  const endsLine = unitAt(ending + 8 - width, width, isBigEndian) === u32(NEWLINE);
  if (endsLine && (isAscii(beforeLast) || (beforeLast >= 0xc0 && beforeLast < ALPHABETS_END)))
    return true;
  let asciiBytes: usize = 0;
  for (let at: usize = 0; at + width <= count; at += width)
    if (isAscii(unitAt(head + at, width, isBigEndian))) asciiBytes += width;
  return count >= UNMARKED_BYTES_MIN && asciiBytes * 4 >= count * 3;
}

function unitAt(address: usize, width: usize, isBigEndian: bool): u32 {
  if (width === 2) return isBigEndian ? bswap<u16>(load<u16>(address)) : load<u16>(address);
  return isBigEndian ? bswap<u32>(load<u32>(address)) : load<u32>(address);
}

function isAscii(unit: u32): bool {
  return (unit >= 0x20 && unit <= 0x7e) || unit === 9 || unit === 10 || unit === 13;
}
