/** What a field's text spells. A number has {@link NUMERIC}, and maybe some of the next six. */
export const NUMERIC = 1;
export const FRACTION = 2;
/** The spelling shows that the decimal mark is a point, or a comma. */
export const POINT = 4;
export const COMMA = 8;
/** The mark in `1.234` or in `1,234` may be decimal, or may separate thousands. */
export const UNCLEAR_POINT = 16;
export const UNCLEAR_COMMA = 32;
/** Digits that would change as a number: `007`, a phone number, or too many for 64 bits. */
export const IDENTIFIER = 64;
export const EMPTY = 128;
/** A word for a missing number that is hardly ever a name, such as NaN. */
export const MISSING = 256;
/** A word for a missing number that may also be a name, such as NA. */
export const MAYBE_MISSING = 512;
export const WORDS = 1024;

export const UNCLEAR = UNCLEAR_POINT | UNCLEAR_COMMA;

/** The value of the latest number. An unclear mark is taken as decimal. */
export const spelled = { number: Number.NaN, big: 0n };

const [PLUS, COMMA_BYTE, MINUS, POINT_BYTE, ZERO] = [43, 44, 45, 46, 48];
/** A double holds this many digits exactly. */
const EXACT_DIGITS_MAX = 15;
const POWERS_OF_TEN = Float64Array.from({ length: 16 }, (_, power) => Number(`1e${power}`));
const NUMBER_BYTES_MAX = 400;

/** The bytes that may follow a number's first digits, and those that may start a missing value. */
const CONTINUES_NUMBER = setOf(".,eE' ", [0xc2, 0xe2]);
const STARTS_OTHER = setOf("nNiI#-\\", [0xe2]);

const MISSING_WORDS = /^(?:-?nan|null|#?n\/a|\\N)$/i;
const MAYBE_MISSING_WORDS = /^(?:na|none|nil|--?|[–—])$/i;
const PLAIN = /^[+-]?(?:\d+([.,]?)\d*|([.,])\d+)(e[+-]?\d+)?$/i;
const GROUPED = /^[+-]?[1-9]\d{0,2}([.,' \u00a0\u202f’])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?$/;
const ADDRESS = /^(?:[12]?\d?\d\.){3}[012]\d\d$/;

/** Returns what the bytes spell, and leaves a number's value in {@link spelled}. */
export function spellingOf(bytes: Buffer, start: number, end: number): number {
  if (start === end) return EMPTY;
  const first = bytes[start] as number;
  const digitsAt = first === MINUS || first === PLUS ? start + 1 : start;
  let value = 0;
  let markAt = -1;
  for (let at = digitsAt; at < end; at++) {
    const byte = bytes[at] as number;
    if (byte >= ZERO && byte <= ZERO + 9) value = value * 10 + (byte - ZERO);
    else if (markAt < 0 && (byte === POINT_BYTE || byte === COMMA_BYTE)) markAt = at;
    else if (at === digitsAt ? STARTS_OTHER[first] : CONTINUES_NUMBER[byte])
      return rareSpellingOf(bytes, start, end);
    else return WORDS;
  }
  const digits = end - digitsAt - (markAt < 0 ? 0 : 1);
  if (digits === 0 || digits > EXACT_DIGITS_MAX) return rareSpellingOf(bytes, start, end);
  const isPadded = bytes[digitsAt] === ZERO;
  if (markAt < 0) {
    spelled.number = first === MINUS ? 0 - value : value;
    const isIdentifier = first === PLUS ? digits >= 8 : isPadded && digits > 1 && first !== MINUS;
    return isIdentifier ? NUMERIC | IDENTIFIER : NUMERIC;
  }
  const decimals = end - markAt - 1;
  spelled.number = (first === MINUS ? -value : value) / (POWERS_OF_TEN[decimals] as number);
  const isPoint = bytes[markAt] === POINT_BYTE;
  if (decimals === 3 && digits > 3 && digits <= 6 && !isPadded)
    return NUMERIC | (isPoint ? UNCLEAR_POINT : UNCLEAR_COMMA);
  return NUMERIC | FRACTION | (isPoint ? POINT : COMMA);
}

function rareSpellingOf(bytes: Buffer, start: number, end: number): number {
  if (end - start > NUMBER_BYTES_MAX) return WORDS;
  const text = bytes.toString("utf8", start, end).replace(/^−/, "-");
  const plain = PLAIN.exec(text);
  if (plain) {
    const mark = plain[1] || plain[2];
    if (!mark && !plain[3]) return wholeNumber(text);
    spelled.number = Number(text.replace(",", "."));
    // A hexadecimal ID such as 12e345 is no number.
    if (!Number.isFinite(spelled.number)) return WORDS;
    return NUMERIC | FRACTION | evidenceOf(mark);
  }
  const grouped = GROUPED.exec(text);
  if (grouped && !ADDRESS.test(text)) {
    const [, separator = "", mark] = grouped;
    const digits = text.replaceAll(separator, "");
    if (mark === undefined)
      return wholeNumber(digits) | evidenceOf({ ".": ",", ",": "." }[separator]);
    spelled.number = Number(digits.replace(",", "."));
    return NUMERIC | FRACTION | evidenceOf(mark);
  }
  if (/^[+-]?inf(inity)?$/i.test(text)) {
    spelled.number = text.startsWith("-") ? -Infinity : Infinity;
    return NUMERIC | FRACTION;
  }
  if (MISSING_WORDS.test(text)) return MISSING;
  return MAYBE_MISSING_WORDS.test(text) ? MAYBE_MISSING : WORDS;
}

function wholeNumber(digits: string): number {
  spelled.big = BigInt(digits);
  spelled.number = Number(digits);
  if (BigInt.asIntN(64, spelled.big) !== spelled.big) return NUMERIC | FRACTION | IDENTIFIER;
  return /^(0\d|\+\d{8})/.test(digits) ? NUMERIC | IDENTIFIER : NUMERIC;
}

function evidenceOf(mark: string | undefined): number {
  return mark === "." ? POINT : mark === "," ? COMMA : 0;
}

function setOf(characters: string, others: number[]): Uint8Array {
  const set = new Uint8Array(256);
  for (const byte of [...Buffer.from(characters), ...others]) set[byte] = 1;
  return set;
}
