import { closest, distance } from "fastest-levenshtein";

const QUOTE_LENGTH_MAX = 80;

/** Quotes a user's text in a message: escaped, and cut if it is long. */
export function quote(text: string): string {
  return JSON.stringify(shortened(text, QUOTE_LENGTH_MAX));
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Joins the first few items and counts the rest. */
export function listSome(items: readonly string[], shownMax: number, separator = ", "): string {
  const shown = items.slice(0, shownMax).join(separator);
  return items.length > shownMax ? `${shown} and ${items.length - shownMax} more` : shown;
}

/** The known word that `word` is probably a typo of, if any. */
export function intendedWord(word: string, known: readonly string[]): string | undefined {
  const typed = word.slice(0, QUOTE_LENGTH_MAX).toLowerCase();
  const lowered = known.map((candidate) => candidate.toLowerCase());
  const nearest: string | undefined = closest(typed, lowered);
  const isTypo =
    nearest !== undefined &&
    distance(typed, nearest) <= Math.min(3, Math.floor(nearest.length / 2));
  return isTypo ? known[lowered.indexOf(nearest)] : undefined;
}

/** A hint for an unknown word: the likely correction, or else the known words. */
export function suggest(word: string, known: readonly string[]): string {
  const intended = intendedWord(word, known);
  if (intended !== undefined) return `Did you mean ${intended}?`;
  return known.length > 0 ? `Use one of: ${listSome(known, 20)}.` : "Nothing is expected here.";
}

/** Quotes text as one word for a POSIX shell. */
export function shellWord(word: string): string {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

export function shortened(text: string, lengthMax: number): string {
  return text.length > lengthMax ? `${text.slice(0, lengthMax)}…` : text;
}
