// Finds the text that every match of a pattern must contain, so that the search can skip to it.
import { NEWLINE } from "../shared/bytes";
import { ByteSet } from "./byte-set";
import { Condition, Kind, Tree, UNBOUNDED } from "./tree";

export const FACTOR_BYTES_MAX = 32;
/** With more alternatives than this, hardly any position can be ruled out. */
const ALTERNATIVES_MAX = 64;
/** Each count reads the whole sample. Further factors are compared by their lengths alone. */
const COUNTS_MAX = 128;
/** A match that may start further back than this is searched for from the start of its line. */
const LEAD_BYTES_MAX = 256;
const ONLY_NEWLINE = new ByteSet().addRange(NEWLINE, NEWLINE);

/** Consecutive bytes of a match, each from a set. */
export class Factor {
  sets: ByteSet[] = [];
  /** The most bytes of the match that come before the factor, or `UNBOUNDED`. */
  lead: i32 = 0;
  /** How often the sample has the factor, or -1 before it is counted. */
  count: i32 = -1;
}

/** A part of the input, which shows what is rare in it. */
export class Sample {
  start: usize;
  end: usize;
  private countsLeft: i32 = COUNTS_MAX;

  constructor(start: usize, end: usize) {
    this.start = start;
    this.end = end;
  }

  countOf(factor: Factor): i32 {
    if (factor.count >= 0) return factor.count;
    if (this.countsLeft-- <= 0) return 0;
    const sets = factor.sets;
    const first = sets[0];
    factor.count = 0;
    for (let at = this.start; at + sets.length <= this.end; at++) {
      if (!first.has(load<u8>(at))) continue;
      let length = 1;
      while (length < sets.length && sets[length].has(load<u8>(at + length))) length++;
      if (length === sets.length) factor.count++;
    }
    return factor.count;
  }
}

/** Factors of which every match has at least one. There are none if the pattern has no such list. */
export function rarestFactors(tree: Tree, sample: Sample, lead: i32 = 0): Factor[] {
  const finder = new FactorFinder(sample, lead);
  finder.add(tree);
  finder.endFactor();
  return finder.best;
}

/** Reads the parts of a sequence in order, and keeps the rarest list of factors. */
class FactorFinder {
  best: Factor[] = [];
  private sample: Sample;
  private lead: i32;
  private current: Factor = new Factor();

  constructor(sample: Sample, lead: i32) {
    this.sample = sample;
    this.lead = lead;
  }

  add(tree: Tree): void {
    if (tree.kind === Kind.Byte) this.append(tree.bytes as ByteSet);
    else if (tree.kind === Kind.Check) this.addCheck(tree.condition);
    else if (tree.kind === Kind.Repeat) this.addRepeat(tree);
    else if (tree.kind === Kind.Choice && tree.parts.length > 1) this.addChoice(tree);
    else for (let index = 0; index < tree.parts.length; index++) this.add(tree.parts[index]);
  }

  endFactor(): void {
    if (this.current.sets.length === 0) return;
    this.consider([this.current]);
    this.current = new Factor();
  }

  private append(set: ByteSet): void {
    if (this.current.sets.length === FACTOR_BYTES_MAX) this.endFactor();
    if (this.current.sets.length === 0) this.current.lead = this.lead;
    this.current.sets.push(set);
    this.lead = sum(this.lead, 1);
  }

  /** The newlines around a line count as its bytes, which makes `^a` rarer than `a`. */
  private addCheck(condition: Condition): void {
    if (condition === Condition.LineStart && this.current.sets.length === 0)
      this.append(ONLY_NEWLINE);
    if (condition !== Condition.LineEnd) return;
    this.append(ONLY_NEWLINE);
    this.endFactor();
  }

  private addRepeat(repeat: Tree): void {
    const part = repeat.parts[0];
    const leadAfter = sum(this.lead, lengthMax(repeat));
    const copies = min(repeat.least, FACTOR_BYTES_MAX);
    for (let count = 0; count < copies; count++) this.add(part);
    if (copies === repeat.most) return;
    this.endFactor();
    this.lead = leadAfter;
    // The last copy stands right before whatever follows the repeat.
    if (copies > 0) this.add(part);
  }

  private addChoice(choice: Tree): void {
    const merged = setsOf(choice);
    // Choices of single bytes, as for the two cases of a letter, lose nothing by being merged.
    if (merged === null || merged.length > 1) this.consider(this.alternativesOf(choice));
    if (merged !== null) for (let at = 0; at < merged.length; at++) this.append(merged[at]);
    else {
      this.endFactor();
      this.lead = sum(this.lead, lengthMax(choice));
    }
  }

  private alternativesOf(choice: Tree): Factor[] {
    let all: Factor[] = [];
    for (let index = 0; index < choice.parts.length; index++) {
      const factors = rarestFactors(choice.parts[index], this.sample, this.lead);
      all = all.concat(factors);
      if (factors.length === 0 || all.length > ALTERNATIVES_MAX) return [];
    }
    return all;
  }

  private consider(factors: Factor[]): void {
    if (factors.length === 0) return;
    if (this.best.length === 0 || this.costOf(factors) < this.costOf(this.best))
      this.best = factors;
  }

  /** Of factors that the sample has equally often, longer ones are likely to be rarer. */
  private costOf(factors: Factor[]): f64 {
    let cost: f64 = 0;
    for (let index = 0; index < factors.length; index++) {
      const factor = factors[index];
      const count = f64(this.sample.countOf(factor)) + 1 / f64(factor.sets.length);
      cost += factor.lead === UNBOUNDED ? 2 * count : count;
    }
    return cost;
  }
}

/** The bytes that each position of a match may hold, if all matches are of one length. */
function setsOf(tree: Tree): ByteSet[] | null {
  if (tree.kind === Kind.Byte) return [tree.bytes as ByteSet];
  if (tree.kind !== Kind.Sequence && tree.kind !== Kind.Choice) return null;
  const sets: ByteSet[] = [];
  for (let index = 0; index < tree.parts.length; index++) {
    const more = setsOf(tree.parts[index]);
    if (more === null) return null;
    const extend = tree.kind === Kind.Sequence || index === 0;
    if (!extend && more.length !== sets.length) return null;
    for (let at = 0; at < more.length; at++) {
      if (extend) sets.push(new ByteSet());
      sets[extend ? sets.length - 1 : at].addAll(more[at]);
    }
  }
  return sets;
}

function lengthMax(tree: Tree): i32 {
  if (tree.kind === Kind.Byte) return 1;
  let length = 0;
  for (let index = 0; index < tree.parts.length; index++) {
    const part = lengthMax(tree.parts[index]);
    if (part === UNBOUNDED) return UNBOUNDED;
    length = tree.kind === Kind.Choice ? max(length, part) : length + part;
  }
  if (tree.kind !== Kind.Repeat) return sum(length, 0);
  return tree.most === UNBOUNDED ? UNBOUNDED : sum(length * tree.most, 0);
}

function sum(first: i32, second: i32): i32 {
  const isBounded = first !== UNBOUNDED && second !== UNBOUNDED && first + second <= LEAD_BYTES_MAX;
  return isBounded ? first + second : UNBOUNDED;
}
