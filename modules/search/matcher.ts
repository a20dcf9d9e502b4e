export abstract class Matcher {
  /**
   * Searches whole lines, each of which ends in a newline. Returns an address in the first line
   * that matches, its newline included, or `end`.
   */
  abstract find(from: usize, end: usize): usize;

  /** Begins a line that is too long for memory, and is therefore searched in pieces. */
  abstract beginLine(): void;

  /** Whether the line matches, up to the end of this piece. The last piece ends in a newline. */
  abstract matchesWith(from: usize, end: usize): bool;
}
