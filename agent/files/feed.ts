import { causeOf } from "../../core/base/errors.ts";
import { MiB } from "../../core/base/units.ts";
import { withProblem } from "../../core/model/trigger.ts";
import type { Clock } from "../../core/platform/clock.ts";
import type { QueueAccess } from "../streams/intake.ts";

/** A full queue takes messages again at this fullness, so that it does not switch back and forth. */
const RESUME_FULLNESS = 0.75;
/** Reading waits for a commit once this much is only in memory. */
const UNCOMMITTED_MAX = { bytes: 2 * MiB, values: 2000 };
const PREFIX = "files/";

/**
 * Adds a follower's messages and positions to the job's queues. A commit stores both or neither, as
 * long as the follower does not await between them.
 */
export class Feed {
  readonly #access: QueueAccess;
  readonly #clock: Clock;
  /** Why each path can't be read at present. */
  readonly #troubles = new Map<string, string>();
  readonly #unsaved = new Set<string>();
  #isWaiting = false;

  constructor(access: QueueAccess, clock: Clock) {
    this.#access = access;
    this.#clock = clock;
  }

  get isFull(): boolean {
    const { budget, dropsOldest } = this.#access;
    return this.#isWaiting || (!dropsOldest() && budget.fullness >= 1);
  }

  get isDiskFull(): boolean {
    return this.#access.budget.isNodeFull;
  }

  get troubledPaths(): string[] {
    return [...this.#troubles.keys()];
  }

  /** Whether messages may be added. The job has a warning while they may not. */
  async hasSpace(): Promise<boolean> {
    const { budget, counter } = this.#access;
    if (!this.isFull) return true;
    await budget.checkDisk();
    this.#isWaiting = budget.fullness > RESUME_FULLNESS;
    const reason = `${budget.whyFull}, so it has stopped reading its files`;
    counter.wait("queue", this.#isWaiting ? reason : undefined);
    return !this.#isWaiting;
  }

  push(topic: string, payload: Buffer, atMs: number): void {
    this.#access.queues.input.push({ atMs, topic, payload });
  }

  load<T>(prefix: string): Promise<Map<string, T>> {
    return this.#access.queues.valuesUnder<T>(PREFIX + prefix);
  }

  save(name: string, value: unknown): void {
    this.#unsaved.add(name);
    this.#access.queues.put(PREFIX + name, value);
  }

  saveNow(name: string, value: unknown): Promise<void> {
    this.save(name, value);
    return this.#access.queues.commit();
  }

  /** Bounds the memory that messages and positions take, and the size of a commit. */
  async commitIfLarge(): Promise<void> {
    const { queues } = this.#access;
    const isSmall = queues.input.uncommittedBytes < UNCOMMITTED_MAX.bytes;
    if (isSmall && this.#unsaved.size < UNCOMMITTED_MAX.values) return;
    this.#unsaved.clear();
    await queues.commit();
  }

  /** Adds to the trigger's latest failures. */
  report(path: string, problem: string, { drops }: { drops: number }): void {
    const { counter, countDrops } = this.#access;
    counter.count((stats) => withProblem(stats, this.#clock.wallMs(), problem, path));
    countDrops(drops);
  }

  /** Warns that a path can't be read, until this is called without an error. */
  setTrouble(path: string, error?: unknown): void {
    if (error !== undefined) this.#troubles.set(path, `${path} can't be read (${causeOf(error)})`);
    else if (!this.#troubles.delete(path)) return;
    const [first] = this.#troubles.values();
    this.wait("file", first);
  }

  wait(part: "directory" | "file" | "writers", reason: string | undefined): void {
    this.#access.counter.wait(part, reason);
  }

  close(): void {
    for (const part of ["queue", "directory", "file", "writers"])
      this.#access.counter.wait(part, undefined);
  }
}
