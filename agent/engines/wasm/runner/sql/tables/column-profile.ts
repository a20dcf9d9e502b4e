import type { RunError } from "../../../../../../core/base/failure.ts";
import { quote } from "../../../../../../core/base/messages.ts";
import type {
  ColumnType,
  FoundType,
  GivenType,
} from "../../../../../../core/model/task/engines/sql.ts";
import { invalidQuery } from "../errors.ts";
import { BIG_INTEGER, type Condition, INTEGER, REAL, TEXT } from "../row.ts";
import {
  COMMA,
  EMPTY,
  FRACTION,
  IDENTIFIER,
  MAYBE_MISSING,
  NUMERIC,
  POINT,
  spellingOf,
  UNCLEAR,
  WORDS,
} from "../text/numbers.ts";
import { ABSENT, NUMBER, type Records, UNTYPED } from "../text/records.ts";

/** A spelling beside those of numbers.ts: a JSON string that spells a number. */
export const QUOTED_NUMBER = 2048;

/** A sensor has a few words for its faults. A column with more words than this holds text. */
const FAULT_WORDS_MAX = 8;

/** The spellings of numbers that have a decimal mark, or may have one. */
const MARKED = POINT | COMMA | UNCLEAR;
export const ANY_SPELLING = -1;

/** Dates such as 31.01.2024, 1/31/24, 2024/01/31 and 31 Jan 2024, which SQLite can't read or order. */
const LOCAL_DATE =
  /^(\d\d?([./-])\d\d?\2\d{4}|\d\d?\/\d\d?\/\d\d|\d\d\.\d\d\.\d\d|\d{4}([./])\d\d?\3\d\d?|\d\d?[ /-]\p{L}{3,9}[ /-]\d{4})(?![\d.])/u;

interface Example {
  path: string;
  line: number;
  text: string;
}

/** What a field spells, given what its file's syntax says. */
export function spellingIn(records: Records, field: number): number {
  const tag = records.tags[field];
  if (tag === ABSENT) return EMPTY;
  const spelling = spellingOf(
    records.bytes,
    records.starts[field] as number,
    records.ends[field] as number,
  );
  if (tag === UNTYPED) return spelling;
  if (tag !== NUMBER) return spelling & NUMERIC ? spelling | QUOTED_NUMBER : spelling;
  // A JSON number is never an identifier, and its point is decimal.
  if (spelling & (UNCLEAR | WORDS)) return spelling & WORDS ? WORDS : NUMERIC | FRACTION;
  return spelling & (NUMERIC | FRACTION);
}

/** What a column's values have spelled so far, in all of its files. Its type follows from that. */
export class ColumnProfile {
  readonly name: string;
  readonly givenType: GivenType | undefined;
  #spellings = 0;
  #numberCount = 0;
  #wordCount = 0;
  readonly #words = new Set<string>();
  #firstWord: (Example & { isAboveNumbers: boolean }) | undefined;
  #firstIdentifier: Example | undefined;
  #firstLocalDate: Example | undefined;
  #pathOfLastWord: string | undefined;

  constructor(name: string, givenType: GivenType | undefined) {
    this.name = name;
    this.givenType = givenType;
  }

  add(spelling: number, records: Records, field: number, path: string): void {
    this.#spellings |= spelling;
    if ((spelling & (NUMERIC | QUOTED_NUMBER)) === NUMERIC) this.#numberCount++;
    if (spelling & IDENTIFIER)
      this.#firstIdentifier ??= { path, line: records.line, text: records.textOf(field) };
    if (!(spelling & WORDS)) return;
    this.#wordCount++;
    if (path !== this.#pathOfLastWord) {
      const text = records.textOf(field).slice(0, 200);
      if (LOCAL_DATE.test(text)) this.#firstLocalDate ??= { path, line: records.line, text };
      this.#pathOfLastWord = path;
    }
    // A few values tell how varied the column is, and making a string of each would be slow.
    if (this.#words.size > FAULT_WORDS_MAX || (this.#wordCount > 256 && this.#wordCount % 61 > 0))
      return;
    const text = records.textOf(field).slice(0, 200);
    this.#words.add(text);
    this.#firstWord ??= { path, line: records.line, text, isAboveNumbers: this.#numberCount === 0 };
  }

  /** The spellings that further values of a text column may have without changing its type. */
  get harmlessSpellings(): number {
    if (!this.isSurelyText) return WORDS | MAYBE_MISSING;
    return this.givenType || this.#wordCount > 0 ? ANY_SPELLING : ~MARKED;
  }

  /** Beside 5.5, the value 05 is more likely a padded number than an ID. */
  get #hasPaddedAndFractions(): boolean {
    const has = (spellings: number): boolean => (this.#spellings & spellings) !== 0;
    return has(IDENTIFIER) && has(MARKED) && this.#wordCount === 0;
  }

  /** No further whole number would make this a column of numbers. */
  get isSurelyText(): boolean {
    if (this.givenType) return this.givenType === "text";
    const isVaried = this.#words.size > FAULT_WORDS_MAX && this.#wordCount >= this.#numberCount;
    return isVaried || (this.#spellings & IDENTIFIER) !== 0;
  }

  /** A column without any value has no type, and neither has one with an {@link ambiguity}. */
  get type(): ColumnType | undefined {
    if (this.givenType) return this.givenType === "text" ? "text" : "number";
    if (this.#hasPaddedAndFractions) return undefined;
    if (this.isSurelyText) return "text";
    if (this.#numberCount === 0) {
      if (this.#wordCount === 0 && this.#spellings & QUOTED_NUMBER) return "number";
      return this.#spellings & (WORDS | MAYBE_MISSING) ? "text" : undefined;
    }
    if (this.#wordCount === 0) return "number";
    const isNames = this.#words.size > 1 && !(this.#spellings & (FRACTION | UNCLEAR));
    return isNames && this.#wordCount >= this.#numberCount ? "text" : undefined;
  }

  /** What the orchestrator compares with other nodes. A column without a type has nothing to compare. */
  found(isReal: boolean): Omit<FoundType, "Table"> | undefined {
    const Column = this.name;
    if (!this.type) return undefined;
    if (this.type === "number") return { Column, Type: isReal ? "real" : "integer" };
    const first = this.#firstWord ?? this.#firstIdentifier;
    const Example = first && { File: first.path, Line: first.line, Text: first.text.slice(0, 40) };
    if (this.isSurelyText) return { Column, Type: "text", Example };
    return { Column, Type: first ? "words" : "missing", Example };
  }

  get ambiguity(): RunError | undefined {
    if (this.type) return undefined;
    if (this.#firstIdentifier)
      return this.#problem(
        this.#firstIdentifier,
        "looks like an ID, but other values have fractions",
        `In the table's Types, set ${this.name} to number or to text.`,
      );
    if (!this.#firstWord) return undefined;
    const { path, line, text, isAboveNumbers } = this.#firstWord;
    const header = isAboveNumbers
      ? " If the header is not the first line, set Header to its line."
      : "";
    return invalidQuery(
      `${path}, line ${line}: the column ${quote(this.name)} has numbers, and also the text ${quote(text)}`,
      `In the table's Types, set ${this.name} to number, which counts such rows as unreadable, or to text.${header}`,
    );
  }

  /** The mistake in a query that takes this text for numbers or dates. SQLite would answer wrongly. */
  misuse(conditions: Condition[], hasDateFunction: boolean): RunError | undefined {
    if (this.givenType || this.type !== "text") return undefined;
    const ranges = conditions.filter(({ operator }) => operator !== "=");
    const isComparedWithDate = ranges.some(
      ({ value }) => value.type === TEXT && /^\d{4}-\d\d/.test(value.text()),
    );
    if (this.#firstLocalDate && (hasDateFunction || isComparedWithDate))
      return this.#problem(
        this.#firstLocalDate,
        "is a date that SQLite can't read, since it is not written like 2024-01-31",
        `In the table's Types, set ${this.name} to text, and reorder its parts with regexp_replace.`,
      );

    const example = this.#firstWord ?? this.#firstIdentifier;
    // As text, 10 is less than 9, and 09 is not 9.
    const paddedLength = this.#firstWord
      ? 0
      : (/^0\d+$/.exec(example?.text ?? "")?.[0].length ?? 0);
    const isComparedWithNumber = conditions.some(({ operator, value: { type, number } }) =>
      operator === "="
        ? type === INTEGER && String(number).length < paddedLength
        : [INTEGER, BIG_INTEGER, REAL].includes(type),
    );
    if (!example || !isComparedWithNumber) return undefined;
    return this.#problem(
      example,
      "makes it a column of text, but the query compares it with a number",
      `Compare it with text in quotes, or use CAST(${this.name} AS REAL). Or in the table's Types, set ${this.name} to number or to text.`,
    );
  }

  #problem({ path, line, text }: Example, problem: string, hint: string): RunError {
    const value = `${quote(text)} in the column ${quote(this.name)}`;
    return invalidQuery(`${path}, line ${line}: ${value} ${problem}`, hint);
  }
}
