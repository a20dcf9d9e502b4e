import { utf8 } from "../shared/bytes";
import { refuse } from "../shared/report";
import { ByteSet, posixClass, shorthandClass } from "./byte-set";
import { Condition, Kind, Tree, UNBOUNDED } from "./tree";

const REPEATS_MAX = 1000;
const GROUP_DEPTH_MAX = 100;
const ASCII_MAX = 127;
const DIGITS = "0123456789";
const ESCAPABLE = ' !"#$%&()*+,-./:;=?@[\\]^_{|}~';
const LITERAL_HINT = "put a backslash before a special character, or use -F for plain text.";

/** Each character has one tree, so that a long pattern takes little memory. */
const LITERALS = new Map<string, Tree>();
const CASELESS_LITERALS = new Map<string, Tree>();

/** Parses a pattern, and refuses any syntax whose meaning is ambiguous. */
export class Parser {
  private pattern: string;
  private ignoresCase: bool;
  private at: i32 = 0;
  private depth: i32 = 0;

  constructor(pattern: string, ignoresCase: bool) {
    this.pattern = pattern;
    this.ignoresCase = ignoresCase;
  }

  plainText(): Tree {
    const parts: Tree[] = [];
    while (!this.isAtEnd()) parts.push(this.literal(this.character()));
    return Tree.sequence(parts);
  }

  expression(): Tree {
    const choices = [this.sequence()];
    while (this.take("|")) choices.push(this.sequence());
    return Tree.choice(choices);
  }

  private sequence(): Tree {
    const parts: Tree[] = [];
    while (!this.isAtEnd() && !this.sees("|") && !(this.depth > 0 && this.sees(")"))) {
      if (this.seesRepeat()) this.refuse("a repeat has nothing before it", LITERAL_HINT);
      const atom = this.atom();
      parts.push(atom.kind !== Kind.Check && this.seesRepeat() ? this.repeat(atom) : atom);
    }
    return Tree.sequence(parts);
  }

  private atom(): Tree {
    if (this.take("(")) return this.group();
    if (this.take("[")) return this.brackets();
    if (this.take("\\")) return this.escaped();
    if (this.take("^")) return Tree.check(Condition.LineStart);
    if (this.take("$")) return Tree.check(Condition.LineEnd);
    if (this.take(".")) return Tree.byte(new ByteSet().invert());
    return this.literal(this.character());
  }

  private group(): Tree {
    if (this.sees("?=") || this.sees("?!") || this.sees("?<=") || this.sees("?<!"))
      this.refuse("look-around is not supported", "match the surrounding text too, or use -v.");
    if (this.sees("?"))
      this.refuse(
        "groups that start with (? are not supported",
        "use a plain group, and -i for case.",
      );
    if (++this.depth > GROUP_DEPTH_MAX)
      this.refuse(`groups are nested more than ${GROUP_DEPTH_MAX} deep`, "use several -e instead.");
    const inside = this.expression();
    if (!this.take(")")) this.refuse("a ( is not closed", LITERAL_HINT);
    this.depth--;
    return inside;
  }

  private escaped(): Tree {
    if (this.isAtEnd()) this.refuse("a backslash has nothing after it", LITERAL_HINT);
    const character = this.character();
    if (character === "b") return Tree.check(Condition.WordEdge);
    if (character === "B") return Tree.check(Condition.NoWordEdge);
    if (character === "<") return Tree.check(Condition.WordStart);
    if (character === ">") return Tree.check(Condition.WordEnd);
    const shorthand = shorthandClass(character);
    if (shorthand) return Tree.byte(shorthand);
    if ("123456789k".includes(character))
      this.refuse("back-references are not supported", "write the group out again.");
    if (!ESCAPABLE.includes(character))
      this.refuse(`the escape \\${character} is not supported`, "write the character itself.");
    return this.literal(character);
  }

  /** A brace that opens no count is plain text, as in `{"level"`. */
  private seesRepeat(): bool {
    if (!this.sees("{")) return this.sees("*") || this.sees("+") || this.sees("?");
    let end = this.at + 1;
    while (end < this.pattern.length && `${DIGITS},`.includes(this.pattern.charAt(end))) end++;
    return end > this.at + 1 && this.pattern.charAt(end) === "}";
  }

  private repeat(atom: Tree): Tree {
    const operator = this.character();
    const repeat =
      operator === "{"
        ? this.countedRepeat(atom)
        : Tree.repeat(atom, operator === "+" ? 1 : 0, operator === "?" ? 1 : UNBOUNDED);
    if (this.sees("?"))
      this.refuse("lazy repeats are not supported", "drop the ?, as the same lines match without.");
    if (this.seesRepeat())
      this.refuse("possessive and stacked repeats are not supported", LITERAL_HINT);
    return repeat;
  }

  private countedRepeat(atom: Tree): Tree {
    const least = this.countOr(0);
    const most = this.take(",") ? this.countOr(UNBOUNDED) : least;
    if (!this.take("}") || (most !== UNBOUNDED && most < least))
      this.refuse("a count is malformed", "write {3}, {3,} or {3,5}, the smaller number first.");
    return Tree.repeat(atom, least, most);
  }

  private countOr(fallback: i32): i32 {
    const start = this.at;
    while (DIGITS.includes(this.pattern.charAt(this.at))) this.at++;
    if (this.at === start) return fallback;
    const count = f64.parse(this.pattern.slice(start, this.at));
    if (count > REPEATS_MAX) this.refuse(`a count is over ${REPEATS_MAX}`, "use * or + instead.");
    return i32(count);
  }

  private brackets(): Tree {
    const start = this.at;
    const isNegated = this.take("^");
    const bytes = new ByteSet();
    const choices = [Tree.byte(bytes)];
    do {
      if (this.isAtEnd()) this.refuse("a [ is not closed", LITERAL_HINT);
      if (isNegated || this.pattern.charCodeAt(this.at) <= ASCII_MAX) bytes.addAll(this.member());
      else choices.push(this.literal(this.character()));
      if (this.seesRangeDash())
        this.refuse("a range must be between two ASCII characters", "put a plain - last.");
    } while (!this.take("]"));
    const inside = this.pattern.slice(start, this.at - 1);
    if (inside.length > 2 && inside.startsWith(":") && inside.endsWith(":"))
      this.refuse("a class name needs two pairs of brackets", `write [[${inside}]].`);
    if (this.ignoresCase) bytes.addOtherCases();
    if (isNegated) bytes.invert();
    return Tree.choice(choices);
  }

  private member(): ByteSet {
    if (this.take("[:")) return this.namedClass();
    if (this.sees("[.") || this.sees("[="))
      this.refuse("collating and equivalence classes are not supported", "list the characters.");
    const shorthand = this.sees("\\") ? shorthandClass(this.pattern.charAt(this.at + 1)) : null;
    if (shorthand) {
      this.at += 2;
      return shorthand;
    }
    const first = this.memberByte();
    const last = this.seesRangeDash() && this.take("-") ? this.memberByte() : first;
    if (last < first) this.refuse("a range runs backwards", "put a plain - last.");
    return new ByteSet().addRange(first, last);
  }

  private memberByte(): i32 {
    if (this.sees("[:")) this.refuse("a range can't end in a class", "put a plain - last.");
    // POSIX reads a backslash here as itself and Perl as an escape. They agree on two in a row.
    if (this.take("\\") && !this.sees("\\"))
      this.refuse(
        "this escape is not supported in brackets",
        "there, put ] first and - last, write \\\\ for a backslash, and escape nothing else.",
      );
    const code = this.character().charCodeAt(0);
    if (code > ASCII_MAX)
      this.refuse(
        "ranges and [^...] hold only ASCII characters",
        "list the characters, or use -v.",
      );
    return code;
  }

  private namedClass(): ByteSet {
    const end = this.pattern.indexOf(":]", this.at);
    const named = posixClass(end < 0 ? "" : this.pattern.slice(this.at, end));
    if (!named)
      this.refuse("a class name is unknown", "use one such as [[:digit:]] or [[:alpha:]].");
    this.at = end + 2;
    return named as ByteSet;
  }

  private seesRangeDash(): bool {
    return this.sees("-") && !this.sees("-]") && this.at + 1 < this.pattern.length;
  }

  private literal(character: string): Tree {
    const known = this.ignoresCase ? CASELESS_LITERALS : LITERALS;
    if (!known.has(character))
      known.set(character, this.ignoresCase ? inAnyCase(character) : exactly(character));
    return known.get(character);
  }

  /** Takes a whole code point, so that a repeat applies to all of its bytes. */
  private character(): string {
    const start = this.at;
    this.at += this.pattern.codePointAt(start) > 0xffff ? 2 : 1;
    return this.pattern.slice(start, this.at);
  }

  private isAtEnd(): bool {
    return this.at >= this.pattern.length;
  }

  private sees(text: string): bool {
    return this.pattern.startsWith(text, this.at);
  }

  private take(text: string): bool {
    if (!this.sees(text)) return false;
    this.at += text.length;
    return true;
  }

  private refuse(problem: string, hint: string): void {
    refuse(`${problem}, in the pattern ${this.pattern}`, hint);
  }
}

function inAnyCase(character: string): Tree {
  const code = character.charCodeAt(0);
  if (code <= ASCII_MAX) {
    const bytes = new ByteSet().addRange(code, code);
    bytes.addOtherCases();
    return Tree.byte(bytes);
  }
  const forms = [character, character.toLowerCase(), character.toUpperCase()];
  const choices: Tree[] = [];
  for (let index = 0; index < forms.length; index++) {
    if (forms.indexOf(forms[index]) === index) choices.push(exactly(forms[index]));
  }
  return Tree.choice(choices);
}

function exactly(text: string): Tree {
  const bytes = utf8(text);
  const parts: Tree[] = [];
  for (let at = 0; at < bytes.length; at++)
    parts.push(Tree.byte(new ByteSet().addRange(bytes[at], bytes[at])));
  return Tree.sequence(parts);
}
