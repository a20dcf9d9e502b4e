import { refuse } from "../shared/report";
import { ByteSet } from "./byte-set";
import { Condition, Kind, Tree, UNBOUNDED } from "./tree";

/** Enough for the longest plain text that a job can hold. */
const STEPS_MAX = 70000;
/** Repeats of nothing, such as `((){999}){999}`, add no steps but take time. */
const EXPANSIONS_MAX = 400000;

export enum Action {
  Accept,
  Consume,
  Check,
  Fork,
}

export class Step {
  action: Action = Action.Accept;
  bytes: ByteSet | null = null;
  condition: Condition = Condition.LineStart;
  next: i32 = 0;
  alternative: i32 = 0;
}

/** A pattern as a Thompson NFA. It is built from the end backwards. */
export class Program {
  steps: Step[] = [];
  start: i32 = 0;
  /** Whether any step asks if a byte belongs to a word. */
  checksWords: bool = false;
  private expansions: i32 = 0;

  constructor(tree: Tree) {
    this.start = this.expand(tree, this.add({ action: Action.Accept }));
  }

  /** Adds steps that match `tree` and continue at `next`. Returns the first of them. */
  private expand(tree: Tree, next: i32): i32 {
    if (++this.expansions > EXPANSIONS_MAX) refuseSize();
    if (tree.kind === Kind.Byte)
      return this.add({ action: Action.Consume, bytes: tree.bytes, next });
    if (tree.kind === Kind.Check) {
      if (tree.condition > Condition.LineEnd) this.checksWords = true;
      return this.add({ action: Action.Check, condition: tree.condition, next });
    }
    if (tree.kind === Kind.Choice) return this.expandChoice(tree.parts, next);
    if (tree.kind === Kind.Repeat) return this.expandRepeat(tree, next);
    let first = next;
    for (let index = tree.parts.length - 1; index >= 0; index--)
      first = this.expand(tree.parts[index], first);
    return first;
  }

  private expandChoice(choices: Tree[], next: i32): i32 {
    let first = this.expand(choices[0], next);
    for (let index = 1; index < choices.length; index++)
      first = this.fork(this.expand(choices[index], next), first);
    return first;
  }

  private expandRepeat(repeat: Tree, next: i32): i32 {
    const part = repeat.parts[0];
    let first = next;
    if (repeat.most === UNBOUNDED) {
      first = this.fork(next, next);
      const body = this.expand(part, first);
      this.steps[first].next = body;
    }
    for (let count = repeat.least; count < repeat.most; count++)
      first = this.fork(this.expand(part, first), next);
    for (let count = 0; count < repeat.least; count++) first = this.expand(part, first);
    return first;
  }

  private fork(next: i32, alternative: i32): i32 {
    return this.add({ action: Action.Fork, next, alternative });
  }

  private add(step: Step): i32 {
    if (this.steps.length === STEPS_MAX) refuseSize();
    return this.steps.push(step) - 1;
  }
}

function refuseSize(): void {
  refuse("the pattern is too large", "use smaller counts in {m,n}, or fewer patterns.");
}
