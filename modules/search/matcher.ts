export abstract class Matcher {
  /**
   * Searches whole lines, each of which ends in a newline. Answers an address in the first line
   * that matches, its newline included, or `end`.
   */
  abstract find(from: usize, end: usize): usize;
}
