import type { Place } from "../base/errors.ts";
import { placeAt, wrongText } from "../base/problems.ts";

/** The text of one job in a file of many. */
export interface JobText {
  text: string;
  start: Place;
}

type Span = [start: number, end: number];

/**
 * Files that were joined with `cat` may have a byte-order mark each. `^` also matches after U+2028
 * and U+2029, which a string may hold unescaped.
 */
const DOCUMENT_START = /^(?<![\u2028\u2029])\ufeff?---(?=\s|$)/gm;
/** In JSON Lines, and in what `jq` prints, only a value's first and last line are not indented. */
const VALUE_START = /^(?<![\u2028\u2029])\ufeff?(?=[^\s}\]])/gm;
/** A line that is not blank, a comment or a directive. */
const CONTENT = /^[ \t]*[^\s#%]/m;

/**
 * Finds the jobs in a JSON array, in JSON Lines or in YAML documents. It parses none of them, so a
 * caller can take its time, and a mistake in one job does not affect the others. An empty YAML
 * document is yielded as `undefined`, so that each step of the iteration is short.
 */
export function* splitJobs(text: string): Generator<JobText | undefined> {
  const first = text.search(/\S/);
  const isArray = text[first] === "[";
  const isLines = text[first] === "{" && !text.includes("\n---");
  const spans = isArray
    ? itemsOf(text, first)
    : between(text, isLines ? VALUE_START : DOCUMENT_START);
  let [line, lineStart, lineEnd] = [1, 0, text.indexOf("\n")];
  for (const [start, end] of spans) {
    for (; lineEnd >= 0 && lineEnd < start; line++) {
      lineStart = lineEnd + 1;
      lineEnd = text.indexOf("\n", lineStart);
    }
    const job = { text: text.slice(start, end), start: { line, column: start - lineStart + 1 } };
    yield isArray || CONTENT.test(job.text) ? job : undefined;
  }
}

/** Converts a position in a job's text to one in its file. */
export function placeInFile({ start }: JobText, { line, column }: Place): Place {
  return { line: start.line + line - 1, column: line === 1 ? start.column + column - 1 : column };
}

function* between(text: string, separator: RegExp): Generator<Span> {
  let start = 0;
  for (const { index, 0: match } of text.matchAll(separator)) {
    yield [start, index];
    start = index + match.length;
  }
  yield [start, text.length];
}

/** @throws unless the array ends where the text does, since the text may have been cut short. */
function* itemsOf(text: string, opening: number): Generator<Span> {
  let [start, depth, isInString] = [opening + 1, 1, false];
  for (let at = start; at < text.length; at++) {
    const character = text[at];
    if (character === '"') isInString = !isInString;
    else if (isInString) at += character === "\\" ? 1 : 0;
    else if (character === "{" || character === "[") depth++;
    else if (character === "," && depth === 1) {
      yield [start, at];
      start = at + 1;
    } else if ((character === "}" || character === "]") && --depth === 0) {
      if (text.slice(at).trimEnd() !== "]")
        throw brokenArray(text, at, "ends before the text does");
      if (text.slice(start, at).trim() !== "") yield [start, at];
      return;
    }
  }
  throw brokenArray(text, opening, "is not closed");
}

function brokenArray(text: string, offset: number, problem: string): Error {
  return wrongText(
    placeAt(text, offset),
    `The JSON is broken: the array of jobs ${problem}`,
    "Nothing was submitted. Look for a missing quote or bracket.",
  );
}
