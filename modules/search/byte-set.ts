export class ByteSet {
  private members: StaticArray<bool> = new StaticArray<bool>(256);

  /** `bounds` holds the first and last character of each range: `09af`. */
  static ofRanges(bounds: string): ByteSet {
    const set = new ByteSet();
    for (let at = 0; at < bounds.length; at += 2)
      set.addRange(bounds.charCodeAt(at), bounds.charCodeAt(at + 1));
    return set;
  }

  has(byte: i32): bool {
    return this.members[byte];
  }

  addRange(first: i32, last: i32): ByteSet {
    for (let byte = first; byte <= last; byte++) this.members[byte] = true;
    return this;
  }

  addAll(other: ByteSet): void {
    for (let byte = 0; byte < 256; byte++) if (other.has(byte)) this.members[byte] = true;
  }

  addOtherCases(): void {
    for (let byte = 0; byte < 256; byte++) if (this.has(byte)) this.members[otherCase(byte)] = true;
  }

  invert(): ByteSet {
    for (let byte = 0; byte < 256; byte++) this.members[byte] = !this.has(byte);
    return this;
  }
}

const CASE_BIT = 32;
const LETTERS = ByteSet.ofRanges("azAZ");
export const WORD_BYTES = ByteSet.ofRanges("azAZ09__");

export function otherCase(byte: i32): i32 {
  return LETTERS.has(byte) ? byte ^ CASE_BIT : byte;
}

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
