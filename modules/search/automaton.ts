import { NEWLINE } from "../shared/bytes";
import { ByteSet, WORD_BYTES } from "./byte-set";
import { Action, Program } from "./program";
import { MATCHED, StateTable, UNKNOWN } from "./state-table";
import { StepSet } from "./step-set";
import { Condition } from "./tree";

/** The kind of byte on one side of a position. */
enum Side {
  Word,
  Other,
  LineEdge,
}
const SIDES = 3;

/** For each byte, the offset of its column in a state's row. */
const columns = memory.data(256 * 2);

/**
 * A lazily built DFA, so the search never backtracks. Each set of program steps becomes a state
 * with a row in the transition table, after which a byte costs one look-up. Bytes that the pattern
 * treats alike share a column.
 */
export class Automaton {
  hasMatched: bool = false;
  private program: Program;
  private table: StateTable;
  private state: usize;
  /** The state at the start of a line. The two states below it are those in which nothing is under way. */
  private lineStart: usize;
  /** By side and byte, the steps that a match which begins with that byte goes on with. */
  private beginnings: Array<StaticArray<i32> | null> = new Array(SIDES * 256);
  private pending: StepSet;
  private survivors: StepSet;

  constructor(program: Program) {
    this.program = program;
    this.pending = new StepSet(program.steps.length);
    this.survivors = new StepSet(program.steps.length);
    this.table = new StateTable(assignColumns(program), SIDES, program.steps.length);
    this.state = this.table.emptyState(Side.LineEdge);
    this.lineStart = this.state;
  }

  @inline
  beginLine(): void {
    this.hasMatched = false;
    this.state = this.lineStart;
  }

  /** Continues elsewhere in the input, as if no match had begun up to this byte. */
  @inline
  restartAfter(byte: i32): void {
    this.state = this.table.emptyState(this.sideOf(byte));
  }

  /**
   * Reads up to `least`, and from there for as long as a match is under way or a line has just
   * begun, but not past `end`. Returns the address of the byte that completed a match, or else of
   * the next byte to read.
   */
  @inline
  run(from: usize, least: usize, end: usize): usize {
    let state = this.state;
    let firstBusy = this.lineStart;
    let at = from;
    for (; at < least || (at < end && state >= firstBusy); at++) {
      let next = load<usize>(state + load<u16>(usize(load<u8>(at)) << 1, columns));
      if (next <= MATCHED) {
        if (next === UNKNOWN) {
          next = this.addTransition(state, load<u8>(at));
          // A table that has grown is at another address.
          firstBusy = this.table.emptyState(Side.LineEdge);
          this.lineStart = firstBusy;
        }
        if (next === MATCHED) {
          this.hasMatched = true;
          return at;
        }
      }
      state = next;
    }
    this.state = state;
    return at;
  }

  private addTransition(state: usize, byte: i32): usize {
    const table = this.table;
    const before = table.sideOf(state);
    const after = this.sideOf(byte);
    // A match may begin anywhere, so the first step is always among the paths.
    const beginning = this.beginning(before, byte);
    this.pending.clear();
    table.addStepsOf(state, this.pending);
    const column = load<u16>(usize(byte) << 1, columns);
    if (this.follow(before, byte) || beginning === ACCEPTED)
      return table.link(state, column, MATCHED);
    if (after === Side.LineEdge) return table.link(state, column, table.emptyState(after));
    for (let index = 0; index < beginning.length; index++) this.survivors.add(beginning[index]);
    return table.linkToSteps(state, column, after, this.survivors);
  }

  /** It is kept, because with many patterns it is most of the work for each new state. */
  private beginning(before: Side, byte: i32): StaticArray<i32> {
    const known = this.beginnings[before * 256 + byte];
    if (known) return known;
    this.pending.clear();
    this.pending.add(this.program.start);
    const steps = this.follow(before, byte) ? ACCEPTED : this.survivors.toArray();
    this.beginnings[before * 256 + byte] = steps;
    return steps;
  }

  /** Takes the pending steps over one byte, into `survivors`. Returns whether a match ends before it. */
  private follow(before: Side, byte: i32): bool {
    const after = this.sideOf(byte);
    const pending = this.pending;
    this.survivors.clear();
    for (let index = 0; index < pending.size; index++) {
      const step = this.program.steps[pending.at(index)];
      if (step.action === Action.Accept) return true;
      if (step.action === Action.Consume) {
        if ((step.bytes as ByteSet).has(byte)) this.survivors.add(step.next);
      } else if (step.action === Action.Fork) {
        pending.add(step.next);
        pending.add(step.alternative);
      } else if (holds(step.condition, before, after)) pending.add(step.next);
    }
    return false;
  }

  @inline
  private sideOf(byte: i32): Side {
    if (byte === i32(NEWLINE)) return Side.LineEdge;
    return this.program.checksWords && WORD_BYTES.has(byte) ? Side.Word : Side.Other;
  }
}

/** Stands for the steps of a match that is complete. */
const ACCEPTED = new StaticArray<i32>(0);

/** A column is a range of bytes that no set of the program divides. Returns how many there are. */
function assignColumns(program: Program): i32 {
  const firsts = new ByteSet().addRange(NEWLINE, NEWLINE + 1);
  if (program.checksWords) firsts.addEdgesOf(WORD_BYTES);
  for (let index = 0; index < program.steps.length; index++) {
    const bytes = program.steps[index].bytes;
    if (bytes) firsts.addEdgesOf(bytes);
  }
  let column = 0;
  for (let byte = 0; byte < 256; byte++) {
    if (byte > 0 && firsts.has(byte)) column++;
    store<u16>(usize(byte) << 1, column * sizeof<usize>(), columns);
  }
  return column + 1;
}

function holds(condition: Condition, before: Side, after: Side): bool {
  const wordBefore = before === Side.Word;
  const wordAfter = after === Side.Word;
  if (condition === Condition.LineStart) return before === Side.LineEdge;
  if (condition === Condition.LineEnd) return after === Side.LineEdge;
  if (condition === Condition.WordStart) return !wordBefore && wordAfter;
  if (condition === Condition.WordEnd) return wordBefore && !wordAfter;
  if (condition === Condition.WordEdge) return wordBefore !== wordAfter;
  if (condition === Condition.NoWordEdge) return wordBefore === wordAfter;
  return condition === Condition.NoWordBefore ? !wordBefore : !wordAfter;
}
