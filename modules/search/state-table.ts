import { StepSet } from "./step-set";

/** The entries of a row that lead to no state. Every state's address is above them. */
export const UNKNOWN: usize = 0;
export const MATCHED: usize = 1;

const BYTES_MIN: usize = 64 << 10;
const BYTES_MAX: usize = 16 << 20;
const GROWTH = 4;
/** The hash table has one chain for this many bytes of states. */
const BYTES_PER_CHAIN: usize = 128;

/** What a state holds after its row. Its steps follow. */
const NEXT_IN_CHAIN = 0;
const SIDE = 4;
const STEP_COUNT = 8;
const STEPS = 12;

/**
 * The states of an automaton. A state is the address of its row, which holds the next state for
 * each column. A full table is cleared, and grows up to a limit, which bounds memory.
 */
export class StateTable {
  private rowBytes: usize;
  private sideCount: i32;
  private start: usize = 0;
  private capacity: usize = 0;
  private free: usize = 0;
  private chains: StaticArray<usize> = new StaticArray<usize>(0);

  constructor(columnCount: i32, sideCount: i32, stepCount: i32) {
    this.rowBytes = columnCount * sizeof<usize>();
    this.sideCount = sideCount;
    // Even the smallest table has room for a state with every step.
    this.clear(BYTES_MIN + this.sizeOf(stepCount));
  }

  /** The state with no steps. These states come first, in the order of their sides. */
  @inline
  emptyState(side: i32): usize {
    return this.start + (this.rowBytes + STEPS) * side;
  }

  sideOf(state: usize): i32 {
    return load<i32>(state + this.rowBytes, SIDE);
  }

  addStepsOf(state: usize, steps: StepSet): void {
    const details = state + this.rowBytes;
    for (let index = 0; index < load<i32>(details, STEP_COUNT); index++)
      steps.add(load<i32>(details + index * 4, STEPS));
  }

  /** Records a transition, and returns its target. */
  link(from: usize, column: usize, to: usize): usize {
    store<usize>(from + column, to);
    return to;
  }

  /** Like `link`, but finds or adds the target. If the table is full, only the target remains. */
  linkToSteps(from: usize, column: usize, side: i32, steps: StepSet): usize {
    if (steps.size === 0) return this.link(from, column, this.emptyState(side));
    let state = this.chains[this.chainOf(steps)];
    while (state !== 0 && !this.isStateOf(state, side, steps))
      state = load<usize>(state + this.rowBytes, NEXT_IN_CHAIN);
    if (state !== 0) return this.link(from, column, state);
    if (this.free + this.sizeOf(steps.size) <= this.start + this.capacity)
      return this.link(from, column, this.add(side, steps));
    this.clear(min(this.capacity * GROWTH, BYTES_MAX));
    return this.add(side, steps);
  }

  private isStateOf(state: usize, side: i32, steps: StepSet): bool {
    const details = state + this.rowBytes;
    if (this.sideOf(state) !== side || load<i32>(details, STEP_COUNT) !== steps.size) return false;
    for (let index = 0; index < steps.size; index++)
      if (!steps.has(load<i32>(details + index * 4, STEPS))) return false;
    return true;
  }

  private add(side: i32, steps: StepSet): usize {
    const state = this.allocate(side, steps.size);
    const details = state + this.rowBytes;
    for (let index = 0; index < steps.size; index++)
      store<i32>(details + index * 4, steps.at(index), STEPS);
    store<usize>(details, this.chains[this.chainOf(steps)], NEXT_IN_CHAIN);
    this.chains[this.chainOf(steps)] = state;
    return state;
  }

  private allocate(side: i32, stepCount: i32): usize {
    const state = this.free;
    this.free += this.sizeOf(stepCount);
    memory.fill(state, u8(UNKNOWN), this.rowBytes);
    store<i32>(state + this.rowBytes, side, SIDE);
    store<i32>(state + this.rowBytes, stepCount, STEP_COUNT);
    return state;
  }

  private clear(capacity: usize): void {
    if (capacity === this.capacity) this.chains.fill(0);
    else {
      if (this.start !== 0) heap.free(this.start);
      this.start = heap.alloc(capacity);
      this.capacity = capacity;
      this.chains = new StaticArray<usize>(i32(capacity / BYTES_PER_CHAIN));
    }
    this.free = this.start;
    for (let side = 0; side < this.sideCount; side++) this.allocate(side, 0);
  }

  private chainOf(steps: StepSet): i32 {
    return (steps.hash >> 4) % u32(this.chains.length);
  }

  private sizeOf(stepCount: i32): usize {
    return this.rowBytes + STEPS + stepCount * 4;
  }
}
