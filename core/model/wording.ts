import { closest, distance } from "fastest-levenshtein";

const QUOTE_LENGTH_MAX = 80;

/** Quotes a user's text in a message: escaped, and cut if it is long. */
export function quote(text: string): string {
  return JSON.stringify(
    text.length > QUOTE_LENGTH_MAX ? `${text.slice(0, QUOTE_LENGTH_MAX)}…` : text,
  );
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Joins the first few items and counts the rest. */
export function listSome(items: readonly string[], shownMax: number, separator = ", "): string {
  const shown = items.slice(0, shownMax).join(separator);
  return items.length > shownMax ? `${shown} and ${items.length - shownMax} more` : shown;
}

/** A hint for an unknown word: the likely one if it looks like a slip, or else all of them. */
export function suggest(word: string, known: readonly string[]): string {
  if (known.length === 0) return "Nothing is expected here.";
  const typed = word.slice(0, QUOTE_LENGTH_MAX).toLowerCase();
  const lowered = known.map((candidate) => candidate.toLowerCase());
  const nearest = closest(typed, lowered);
  const isSlip = distance(typed, nearest) <= Math.max(2, nearest.length / 3);
  return isSlip
    ? `Did you mean ${known[lowered.indexOf(nearest)]}?`
    : `Use one of: ${listSome(known, 20)}.`;
}
