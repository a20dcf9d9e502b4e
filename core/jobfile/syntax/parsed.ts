import { DunlinError, invalid, type Place } from "../../base/errors.ts";
import type { Path } from "../../base/problems.ts";

const NESTING_MAX = 32;
const TOKENS_MAX = 50_000;

/** One document of a file. */
export interface Parsed {
  value: unknown;
  /** The position of a field, with keys in any case. A missing field gets its parent's position. */
  placeOf(path: Path): Place | undefined;
}

/** The entry with exactly this key, or else the last one whose key differs only in case. */
export function entryFor<Entry>(
  entries: readonly Entry[],
  key: PropertyKey,
  keyOf: (entry: Entry) => unknown,
): Entry | undefined {
  const lowered = String(key).toLowerCase();
  return (
    entries.find((entry) => keyOf(entry) === key) ??
    entries.findLast((entry) => String(keyOf(entry)).toLowerCase() === lowered)
  );
}

export function checkSize(depth: number, tokens: number): void {
  if (depth > NESTING_MAX) {
    throw invalid(
      `The document is nested more than ${NESTING_MAX} levels deep`,
      "Look for unclosed brackets, or for an alias that contains itself.",
    );
  }
  if (tokens > TOKENS_MAX) {
    throw new DunlinError(
      "TooLarge",
      `The document has more than ${TOKENS_MAX} keys, values and punctuation marks`,
      "Pass bulk data as an input file.",
    );
  }
}
