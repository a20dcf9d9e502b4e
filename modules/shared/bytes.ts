export const NEWLINE: u8 = 10;

/** The functions here take this many bytes at a time. */
const STEP_BYTES: usize = 16;
// biome-ignore-start lint/correctness/noPrecisionLoss: AssemblyScript has 64-bit integers.
const EACH_BYTE: u64 = 0x0101010101010101;
const LOW_BITS: u64 = 0x7f7f7f7f7f7f7f7f;
/** Multiplying by this gathers the lowest bit of each byte in the top byte. */
const GATHER_BITS: u64 = 0x0102040810204080;
// biome-ignore-end lint/correctness/noPrecisionLoss: as above.

/** Allocates a buffer for the functions here, which may touch a few bytes beyond either end. */
export function paddedBuffer(size: usize): usize {
  return heap.alloc(size + 2 * STEP_BYTES) + STEP_BYTES;
}

/** One bit for each of 16 bytes, which is set for a newline. */
function newlinesAt(at: usize): u32 {
  if (ASC_FEATURE_SIMD) return i8x16.bitmask(i8x16.eq(v128.load(at), i8x16.splat(NEWLINE)));
  return newlinesIn(load<u64>(at)) | (newlinesIn(load<u64>(at, 8)) << 8);
}

function newlinesIn(word: u64): u32 {
  const zeroed = word ^ (EACH_BYTE * NEWLINE);
  const topBits = ~(((zeroed & LOW_BITS) + LOW_BITS) | zeroed | LOW_BITS);
  return u32(((topBits >> 7) * GATHER_BITS) >> 56);
}

/** The address of the first newline from `from` on, or `end`. */
export function nextNewline(from: usize, end: usize): usize {
  for (let at = from; at < end; at += STEP_BYTES) {
    const newlines = inline.always(newlinesAt(at));
    if (newlines !== 0) return min(at + ctz(newlines), end);
  }
  return end;
}

/** The address after the last newline before `end`, or `from`. */
export function afterLastNewline(from: usize, end: usize): usize {
  for (let at = end; at > from; at -= STEP_BYTES) {
    const newlines = inline.always(newlinesAt(at - STEP_BYTES));
    if (newlines !== 0) return max(at - clz(newlines << 16), from);
  }
  return from;
}

export function countNewlines(from: usize, end: usize): i64 {
  let count: u32 = 0;
  let at = from;
  for (; at + STEP_BYTES <= end; at += STEP_BYTES) count += popcnt(inline.always(newlinesAt(at)));
  return count + popcnt(newlinesAt(at) & ((1 << u32(end - at)) - 1));
}

/** Copies into a padded buffer. For a line or less, this is quicker than `memory.copy`. */
export function copyShort(to: usize, from: usize, count: usize): void {
  for (let done: usize = 0; done < count; done += STEP_BYTES) {
    if (ASC_FEATURE_SIMD) v128.store(to + done, v128.load(from + done));
    else {
      store<u64>(to + done, load<u64>(from + done));
      store<u64>(to + done, load<u64>(from + done, 8), 8);
    }
  }
}

export function utf8(text: string): Uint8Array {
  return Uint8Array.wrap(String.UTF8.encode(text));
}
