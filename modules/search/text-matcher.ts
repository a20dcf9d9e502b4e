import { otherCase } from "./byte-set";
import { Matcher } from "./matcher";

/**
 * Finds plain text with the Knuth-Morris-Pratt method, which keeps time linear. Between partial
 * matches it skips ahead as Horspool's does, and so never looks at most bytes.
 */
export class TextMatcher extends Matcher {
  private text: Uint8Array;
  /** Maps both cases of a letter to one, where case is ignored. */
  private folded: StaticArray<u8> = new StaticArray<u8>(256);
  /** Horspool's shift, by the byte under the text's last position. It is 0 if that byte matches. */
  private skips: StaticArray<i32> = new StaticArray<i32>(256);
  /** For each length of a partial match, its longest suffix that is also a prefix of the text. */
  private fallbacks: StaticArray<i32>;
  /** How much of the text the last piece of a long line ended with. */
  private matchedSoFar: i32 = 0;

  constructor(text: Uint8Array, ignoresCase: bool) {
    super();
    this.text = text;
    this.fallbacks = new StaticArray<i32>(text.length + 1);
    for (let byte = 0; byte < 256; byte++)
      this.folded[byte] = u8(ignoresCase ? max(byte, otherCase(byte)) : byte);
    for (let at = 0; at < text.length; at++) text[at] = this.folded[text[at]];
    for (let byte = 0; byte < 256; byte++)
      this.skips[byte] = text.length - 1 - text.lastIndexOf(this.folded[byte]);
    for (let at = 1; at < text.length; at++)
      this.fallbacks[at + 1] = this.extend(this.fallbacks[at], text[at]);
  }

  find(from: usize, end: usize): usize {
    const length = this.text.length;
    const skips = this.skips;
    let matched = 0;
    for (let at = from; at + length - matched <= end; ) {
      const skip = matched === 0 ? unchecked(skips[load<u8>(at + length - 1)]) : 0;
      if (skip > 0) {
        at += skip;
        continue;
      }
      matched = this.extend(matched, this.folded[load<u8>(at)]);
      if (matched === length) return at;
      at++;
    }
    return end;
  }

  beginLine(): void {
    this.matchedSoFar = 0;
  }

  /** Only the ends of a piece are read byte by byte, to find a match that spans two pieces. */
  matchesWith(from: usize, end: usize): bool {
    const length = usize(this.text.length);
    if (end - from <= length) return this.extendOver(from, end);
    if (this.extendOver(from, from + length) || this.find(from, end) < end) return true;
    this.beginLine();
    return this.extendOver(end - length, end);
  }

  private extendOver(from: usize, end: usize): bool {
    for (let at = from; at < end; at++) {
      this.matchedSoFar = this.extend(this.matchedSoFar, this.folded[load<u8>(at)]);
      if (this.matchedSoFar === this.text.length) return true;
    }
    return false;
  }

  private extend(matched: i32, byte: u8): i32 {
    let length = matched;
    while (length > 0 && this.text[length] !== byte) length = this.fallbacks[length];
    return this.text[length] === byte ? length + 1 : 0;
  }
}
