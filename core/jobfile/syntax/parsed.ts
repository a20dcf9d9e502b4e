import { DunlinError, invalid, type Place } from "../../base/errors.ts";
import type { Path } from "../../base/problems.ts";

export { placeAt } from "../../base/problems.ts";

const NESTING_MAX = 32;
const TOKENS_MAX = 50_000;

/** One document of a file. */
export interface Parsed {
  value: unknown;
  /** Where a field is, with keys in any case. For one that is missing, where its parent is. */
  placeOf(path: Path): Place | undefined;
}

/** The entry that a key of a path names: spelt so, or else the last in another case. */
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
      `The document has more than ${TOKENS_MAX} keys, values and marks`,
      "Pass bulk data as an input file.",
    );
  }
}
