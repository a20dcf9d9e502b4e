import { afterLastNewline } from "../shared/bytes";
import { Automaton } from "./automaton";
import { rarestFactors, Sample } from "./factors";
import { LOOKAHEAD_BYTES, Prefilter } from "./prefilter";
import { Program } from "./program";
import { Tree } from "./tree";

const SAMPLE_BYTES: usize = 16384;
/** The prefilter is reviewed after ever more input, so that a small search spends nothing on it. */
const REVIEW_BYTES_MIN: i64 = 4096;
const REVIEW_BYTES_MAX: i64 = 32 << 20;
const REVIEW_GROWTH = 16;
/** A candidate takes about as long as the automaton does for this many bytes. */
const CANDIDATE_COST_BYTES: usize = 16;
/** A prefilter is kept if it leaves the automaton no more than one part in this many. */
const GOOD_SAVING = 32;

/**
 * Finds matching lines. A prefilter skips to the places where a match may be, and the automaton
 * decides there. The automaton reads no byte twice, so time stays linear with any prefilter.
 */
export class Matcher {
  private tree: Tree;
  private automaton: Automaton;
  private prefilter: Prefilter | null = null;
  private reviewAfterBytes: i64 = REVIEW_BYTES_MIN;
  /** The input since the last review, and what it cost, in bytes that the automaton read. */
  private seenBytes: i64 = 0;
  private costBytes: i64 = 0;

  constructor(tree: Tree) {
    this.tree = tree;
    this.automaton = new Automaton(new Program(tree));
  }

  /** Shows the matcher the input that comes next, so that it can skip to what is rare there. */
  adaptTo(from: usize, end: usize): void {
    this.seenBytes += end - from;
    if (this.seenBytes < this.reviewAfterBytes) return;
    if (!this.prefilter || this.costBytes * GOOD_SAVING > this.seenBytes) {
      const sample = new Sample(from, min(end, from + SAMPLE_BYTES));
      this.prefilter = Prefilter.choose(rarestFactors(this.tree, sample), sample);
    }
    this.reviewAfterBytes = min(this.seenBytes * REVIEW_GROWTH, REVIEW_BYTES_MAX);
    this.seenBytes = 0;
    this.costBytes = 0;
  }

  /**
   * Searches whole lines, each of which ends in a newline. Returns an address in the first line
   * that matches, its newline included, or `end`.
   */
  @inline
  find(from: usize, end: usize): usize {
    this.automaton.beginLine();
    return this.searchOn(from, end, false);
  }

  /** Begins a line that is too long for memory, and is therefore searched in pieces. */
  beginLine(): void {
    this.automaton.beginLine();
  }

  /** Whether the line matches, up to the end of this piece. The last piece ends in a newline. */
  matchesWith(from: usize, end: usize): bool {
    this.adaptTo(from, end);
    return this.searchOn(from, end, true) < end;
  }

  private searchOn(from: usize, end: usize, isWithinLine: bool): usize {
    const automaton = this.automaton;
    const prefilter = this.prefilter;
    if (!prefilter || end - from <= LOOKAHEAD_BYTES) return automaton.run(from, end, end);
    // The automaton reads the last bytes itself, since a match there may go on in the next piece.
    const scanEnd = end - LOOKAHEAD_BYTES;
    // The prefilter can't find a match whose candidate lies before `from`.
    let at = isWithinLine || prefilter.mayBeNewline ? automaton.run(from, from, end) : from;
    while (at < end && !automaton.hasMatched) {
      const candidate = at < scanEnd ? prefilter.next(at, scanEnd) : at;
      const start = prefilter.startsAtLine
        ? afterLastNewline(at, candidate)
        : candidate - min<usize>(candidate - at, prefilter.lead);
      if (start > at) automaton.restartAfter(load<u8>(start - 1));
      at = automaton.run(start, candidate < scanEnd ? candidate + 1 : end, end);
      this.costBytes += at - start + CANDIDATE_COST_BYTES;
    }
    return at;
  }
}
