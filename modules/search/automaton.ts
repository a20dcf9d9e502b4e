import { NEWLINE } from "../shared/bytes";
import { ByteSet, WORD_BYTES } from "./byte-set";
import { Matcher } from "./matcher";
import { Action, Program } from "./program";
import { Condition } from "./tree";

const STATES_MAX = 4096;
const NAME_UNITS_MAX = 2000000;
const LINE_START = 0;
const UNKNOWN = -1;
const MATCHED = -2;

/** The kind of byte on one side of a position. */
enum Side {
  LineEdge,
  Word,
  Other,
}

/**
 * A lazily built DFA, so the search never backtracks. Each set of program steps becomes a state
 * with a row in the transition table, after which a byte costs one look-up. A full table is
 * cleared, which bounds memory.
 */
export class Automaton extends Matcher {
  private program: Program;
  private transitions: StaticArray<i32> = new StaticArray<i32>(STATES_MAX * 256);
  /** A state's name encodes the previous byte's `Side`, then the steps that wait for a byte. */
  private names: string[] = [];
  private states: Map<string, i32> = new Map<string, i32>();
  private nameUnits: i32 = 0;
  private visited: Uint8Array;
  /** The state in which the last search stopped. */
  private reached: i32 = LINE_START;

  constructor(program: Program) {
    super();
    this.program = program;
    this.visited = new Uint8Array(program.steps.length);
    this.clear();
  }

  find(from: usize, end: usize): usize {
    this.beginLine();
    return this.searchOn(from, end);
  }

  beginLine(): void {
    this.reached = LINE_START;
  }

  matchesWith(from: usize, end: usize): bool {
    return this.searchOn(from, end) < end;
  }

  private searchOn(from: usize, end: usize): usize {
    const transitions = this.transitions;
    let state = this.reached;
    for (let at = from; at < end; at++) {
      const byte = i32(load<u8>(at));
      const known = unchecked(transitions[state * 256 + byte]);
      state = known === UNKNOWN ? this.addTransition(state, byte) : known;
      if (state === MATCHED) return at;
    }
    this.reached = state;
    return end;
  }

  private addTransition(state: i32, byte: i32): i32 {
    const name = this.names[state];
    if (this.names.length >= STATES_MAX || this.nameUnits > NAME_UNITS_MAX) this.clear();
    const from = this.stateNamed(name);
    const to = this.follow(name, byte);
    this.transitions[from * 256 + byte] = to;
    return to;
  }

  private follow(name: string, byte: i32): i32 {
    const before = name.charCodeAt(0);
    const after = sideOf(byte);
    // A match may begin anywhere, so the first step is always among the paths.
    const pending = [this.program.start];
    for (let at = 1; at < name.length; at++) pending.push(name.charCodeAt(at));
    const survivors: i32[] = [];
    this.visited.fill(0);
    while (pending.length > 0) {
      const index = pending.pop();
      if (this.visited[index]) continue;
      this.visited[index] = 1;
      const step = this.program.steps[index];
      if (step.action === Action.Accept) return MATCHED;
      if (step.action === Action.Consume) {
        if ((step.bytes as ByteSet).has(byte)) survivors.push(step.next);
      } else if (step.action === Action.Fork) {
        pending.push(step.next);
        pending.push(step.alternative);
      } else if (holds(step.condition, before, after)) pending.push(step.next);
    }
    if (after === Side.LineEdge) return LINE_START;
    return this.stateNamed(String.fromCharCode(after) + String.fromCharCodes(survivors.sort()));
  }

  private stateNamed(name: string): i32 {
    if (this.states.has(name)) return this.states.get(name);
    const state = this.names.push(name) - 1;
    this.states.set(name, state);
    this.nameUnits += name.length;
    this.transitions.fill(UNKNOWN, state * 256, (state + 1) * 256);
    return state;
  }

  private clear(): void {
    this.names = [];
    this.states.clear();
    this.nameUnits = 0;
    this.stateNamed(String.fromCharCode(Side.LineEdge));
  }
}

function sideOf(byte: i32): Side {
  if (byte === i32(NEWLINE)) return Side.LineEdge;
  return WORD_BYTES.has(byte) ? Side.Word : Side.Other;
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
