import { NEWLINE } from "../shared/bytes";
import { FACTOR_BYTES_MAX, Factor, Sample } from "./factors";
import { UNBOUNDED } from "./tree";

const PROBES_MAX = 4;
const BUCKETS = 8;
const STEP_BYTES: usize = 32;
/** `next` reads this far beyond a position that it tests. */
export const LOOKAHEAD_BYTES: usize = STEP_BYTES + FACTOR_BYTES_MAX;
/** Another probe costs more than it saves once candidates are this many bytes apart. */
const RARE_GAP_BYTES = 2048;
/** With candidates closer than this, the automaton is quicker by itself. */
const USEFUL_GAP_BYTES = 12;

/** A probe's buckets by a byte's low four bits, by its high four bits, and by the whole byte. */
const LOW = 0;
const HIGH = 16;
const WHOLE = 32;
const OFFSET = 288;
const PROBE_BYTES = 304;
const probes = memory.data(PROBE_BYTES * PROBES_MAX, 16);

/**
 * Finds the positions at which a factor may start, with the method of Hyperscan's Teddy. The factors
 * are divided among eight buckets. A probe looks up the byte at one offset from the position, and
 * gives a bit for each bucket that allows it. A candidate is a position at which all probes leave a
 * bit set. All instances share one set of probes, so only the latest can be used.
 */
export class Prefilter {
  /** The most bytes of a match that come before its candidate, or `UNBOUNDED`. */
  lead: i32 = 0;
  /** Whether a candidate may be the newline before a match. */
  mayBeNewline: bool = false;
  private probeCount: i32 = 0;

  /** Adds, one at a time, the probe that leaves the fewest candidates in the sample. */
  static choose(factors: Factor[], sample: Sample): Prefilter | null {
    const size = i32(sample.end - sample.start) - FACTOR_BYTES_MAX;
    if (factors.length === 0 || size <= 0) return null;
    const filter = new Prefilter();
    let length = 0;
    for (let index = 0; index < factors.length; index++) {
      length = max(length, factors[index].sets.length);
      filter.lead = i32(max<u32>(filter.lead, factors[index].lead));
      if (factors[index].sets[0].has(NEWLINE)) filter.mayBeNewline = true;
    }
    const candidates = new Candidates(sample.start, size);
    do {
      const probe = probes + filter.probeCount * PROBE_BYTES;
      let bestOffset = -1;
      let fewest = candidates.count - candidates.count / 16;
      for (let offset = 0; offset < length; offset++) {
        const count = candidates.countPassing(setProbe(probe, factors, offset));
        if (count >= fewest) continue;
        fewest = count;
        bestOffset = offset;
      }
      if (bestOffset < 0) break;
      candidates.keepPassing(setProbe(probe, factors, bestOffset));
    } while (++filter.probeCount < PROBES_MAX && candidates.count > size / RARE_GAP_BYTES);
    return filter.probeCount > 0 && candidates.count <= size / USEFUL_GAP_BYTES ? filter : null;
  }

  @inline
  get startsAtLine(): bool {
    return this.lead === UNBOUNDED;
  }

  /** The first candidate from `from` on, or `end`. */
  next(from: usize, end: usize): usize {
    // Each call is inlined with a constant, so that its loop holds only the probes that it uses.
    if (this.probeCount === 1) return inline.always(scan(from, end, 1));
    if (this.probeCount === 2) return inline.always(scan(from, end, 2));
    if (this.probeCount === 3) return inline.always(scan(from, end, 3));
    return inline.always(scan(from, end, PROBES_MAX));
  }
}

function scan(from: usize, end: usize, probeCount: i32): usize {
  if (ASC_FEATURE_SIMD) {
    for (let at = from; at < end; at += STEP_BYTES) {
      const near = inline.always(bucketsAt<v128>(at, probeCount));
      const far = inline.always(bucketsAt<v128>(at + 16, probeCount));
      if (!v128.any_true(v128.or(near, far))) continue;
      const zero = i8x16.splat(0);
      const empty =
        i8x16.bitmask(i8x16.eq(near, zero)) | (i8x16.bitmask(i8x16.eq(far, zero)) << 16);
      return min(at + ctz(~empty), end);
    }
  } else {
    for (let at = from; at < end; at++)
      if (inline.always(bucketsAt<u32>(at, probeCount)) !== 0) return at;
  }
  return end;
}

/** The buckets that all probes allow: at one position as a `u32`, or at 16 as a `v128`. */
function bucketsAt<T>(at: usize, probeCount: i32): T {
  let buckets = inline.always(lookUp<T>(probes, at));
  if (probeCount > 1)
    buckets = both<T>(buckets, inline.always(lookUp<T>(probes + PROBE_BYTES, at)));
  if (probeCount > 2)
    buckets = both<T>(buckets, inline.always(lookUp<T>(probes + 2 * PROBE_BYTES, at)));
  if (probeCount > 3)
    buckets = both<T>(buckets, inline.always(lookUp<T>(probes + 3 * PROBE_BYTES, at)));
  return buckets;
}

function lookUp<T>(probe: usize, at: usize): T {
  const address = at + load<usize>(probe, OFFSET);
  if (isVector<T>()) {
    const bytes = v128.load(address);
    const nibble = i8x16.splat(15);
    const low = i8x16.swizzle(v128.load(probe, LOW), v128.and(bytes, nibble));
    const high = i8x16.swizzle(v128.load(probe, HIGH), v128.and(i16x8.shr_u(bytes, 4), nibble));
    return v128.and(low, high) as T;
  } else return load<u8>(probe + load<u8>(address), WHOLE) as T;
}

function both<T>(first: T, second: T): T {
  if (isVector<T>()) return v128.and(first, second) as T;
  else return (first & second) as T;
}

function setProbe(probe: usize, factors: Factor[], offset: i32): usize {
  memory.fill(probe, 0, PROBE_BYTES);
  store<usize>(probe, offset, OFFSET);
  for (let index = 0; index < factors.length; index++) {
    const sets = factors[index].sets;
    const bucket = u8(1) << u8(index % BUCKETS);
    if (offset >= sets.length) {
      // A factor that has ended allows any byte.
      for (let at = 0; at < WHOLE; at++) allow(probe + at, bucket);
      continue;
    }
    const set = sets[offset];
    for (let byte = set.firstFrom(0); byte < 256; byte = set.firstFrom(byte + 1)) {
      allow(probe + LOW + (byte & 15), bucket);
      allow(probe + HIGH + (byte >> 4), bucket);
    }
  }
  for (let byte = 0; byte < 256; byte++) {
    const buckets = load<u8>(probe + (byte & 15), LOW) & load<u8>(probe + (byte >> 4), HIGH);
    store<u8>(probe + byte, buckets, WHOLE);
  }
  return probe;
}

function allow(entry: usize, bucket: u8): void {
  store<u8>(entry, load<u8>(entry) | bucket);
}

/** The positions of a sample that the probes so far allow, each with its buckets. */
class Candidates {
  count: i32;
  private start: usize;
  /** An offset in the sample, above eight bits for the buckets. */
  private entries: StaticArray<u32>;

  constructor(start: usize, size: i32) {
    this.start = start;
    this.count = size;
    this.entries = new StaticArray<u32>(size);
    for (let at = 0; at < size; at++) this.entries[at] = (at << 8) | 255;
  }

  countPassing(probe: usize): i32 {
    const start = this.start;
    let at = changetype<usize>(this.entries);
    let count = 0;
    for (const end = at + 4 * this.count; at < end; at += 4)
      count += i32((inline.always(afterProbe(load<u32>(at), probe, start)) & 255) !== 0);
    return count;
  }

  keepPassing(probe: usize): void {
    let kept = 0;
    for (let index = 0; index < this.count; index++) {
      const entry = afterProbe(this.entries[index], probe, this.start);
      if ((entry & 255) !== 0) this.entries[kept++] = entry;
    }
    this.count = kept;
  }
}

function afterProbe(entry: u32, probe: usize, sampleStart: usize): u32 {
  return entry & (~255 | inline.always(lookUp<u32>(probe, sampleStart + (entry >> 8))));
}
