const WORDS = 4;

export class ByteSet {
  /** One bit for each byte. */
  private words: StaticArray<u64> = new StaticArray<u64>(WORDS);

  /** `bounds` holds the first and last character of each range: `09af`. */
  static ofRanges(bounds: string): ByteSet {
    const set = new ByteSet();
    for (let at = 0; at < bounds.length; at += 2)
      set.addRange(bounds.charCodeAt(at), bounds.charCodeAt(at + 1));
    return set;
  }

  @inline
  has(byte: i32): bool {
    return ((load<u64>(changetype<usize>(this.words) + ((byte >> 6) << 3)) >> byte) & 1) !== 0;
  }

  /** The first member that is not below `byte`, or 256. */
  firstFrom(byte: i32): i32 {
    for (let at = byte; at < 256; at = (at | 63) + 1) {
      const rest = this.words[at >> 6] >> at;
      if (rest !== 0) return at + i32(ctz(rest));
    }
    return 256;
  }

  addRange(first: i32, last: i32): ByteSet {
    for (let byte = first; byte <= last; byte++) this.words[byte >> 6] |= u64(1) << byte;
    return this;
  }

  addAll(other: ByteSet): void {
    for (let index = 0; index < WORDS; index++) this.words[index] |= other.words[index];
  }

  /** Adds each byte that differs from the one before it in being a member of `other`. */
  addEdgesOf(other: ByteSet): void {
    let carry: u64 = 0;
    for (let index = 0; index < WORDS; index++) {
      const word = other.words[index];
      this.words[index] |= word ^ ((word << 1) | carry);
      carry = word >> 63;
    }
  }

  addOtherCases(): void {
    for (let byte = 0; byte < 256; byte++)
      if (this.has(byte) && LETTERS.has(byte)) this.addRange(byte ^ CASE_BIT, byte ^ CASE_BIT);
  }

  invert(): ByteSet {
    for (let index = 0; index < WORDS; index++) this.words[index] = ~this.words[index];
    return this;
  }
}

const CASE_BIT = 32;
const LETTERS = ByteSet.ofRanges("azAZ");
export const WORD_BYTES = ByteSet.ofRanges("azAZ09__");

/** The set of `[:name:]`. */
export function posixClass(name: string): ByteSet | null {
  if (name === "alnum") return ByteSet.ofRanges("azAZ09");
  if (name === "alpha") return ByteSet.ofRanges("azAZ");
  if (name === "blank") return ByteSet.ofRanges("\t\t  ");
  if (name === "cntrl") return ByteSet.ofRanges("\x00\x1f\x7f\x7f");
  if (name === "digit") return ByteSet.ofRanges("09");
  if (name === "graph") return ByteSet.ofRanges("!~");
  if (name === "lower") return ByteSet.ofRanges("az");
  if (name === "print") return ByteSet.ofRanges(" ~");
  if (name === "punct") return ByteSet.ofRanges("!/:@[`{~");
  if (name === "space") return ByteSet.ofRanges("\t\r  ");
  if (name === "upper") return ByteSet.ofRanges("AZ");
  return name === "xdigit" ? ByteSet.ofRanges("09afAF") : null;
}

/** The set of a backslash and this letter. */
export function shorthandClass(letter: string): ByteSet | null {
  if (letter === "t") return ByteSet.ofRanges("\t\t");
  if (letter === "r") return ByteSet.ofRanges("\r\r");
  if (letter === "d") return ByteSet.ofRanges("09");
  if (letter === "D") return ByteSet.ofRanges("09").invert();
  if (letter === "s") return ByteSet.ofRanges("\t\r  ");
  if (letter === "S") return ByteSet.ofRanges("\t\r  ").invert();
  if (letter === "w") return ByteSet.ofRanges("azAZ09__");
  return letter === "W" ? ByteSet.ofRanges("azAZ09__").invert() : null;
}
