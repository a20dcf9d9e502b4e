/** A set of a program's steps, in the order in which they were added. Clearing it takes no time. */
export class StepSet {
  size: i32 = 0;
  /** It is the same for equal sets, whatever their order. */
  hash: u32 = 0;
  private members: StaticArray<i32>;
  /** A member's index in `members`. For any other step, the entry is stale. */
  private indexes: StaticArray<i32>;

  constructor(stepCount: i32) {
    this.members = new StaticArray<i32>(stepCount);
    this.indexes = new StaticArray<i32>(stepCount);
  }

  at(index: i32): i32 {
    return this.members[index];
  }

  has(step: i32): bool {
    const index = this.indexes[step];
    return index < this.size && this.members[index] === step;
  }

  add(step: i32): void {
    if (this.has(step)) return;
    this.indexes[step] = this.size;
    this.members[this.size++] = step;
    const mixed = u32(step + 1) * 0x9e3779b1;
    this.hash += (mixed ^ (mixed >> 15)) * 0x85ebca6b;
  }

  clear(): void {
    this.size = 0;
    this.hash = 0;
  }

  toArray(): StaticArray<i32> {
    return StaticArray.slice(this.members, 0, this.size);
  }
}
