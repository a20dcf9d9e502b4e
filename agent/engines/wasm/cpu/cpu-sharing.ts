import type { ChildProcess, ChildProcessWithoutNullStreams } from "node:child_process";
import type { Clock } from "../../../../core/platform/clock.ts";
import { spawnRunner, WATCH_PARENT } from "../runner-process.ts";
import { coresAt, Priorities } from "./priorities.ts";
import { Throttle } from "./throttle.ts";

/** Starts runners, and limits each to its share of the CPU until it exits. */
export class CpuSharing {
  readonly #priorities = new Priorities();
  readonly #throttle: Throttle;
  readonly #removals = new Map<ChildProcess, () => void>();

  constructor(clock: Clock, containerCores: () => number) {
    this.#throttle = new Throttle(clock, containerCores);
  }

  spawn(command: [string, ...string[]], level: number): ChildProcessWithoutNullStreams {
    const child = spawnRunner(command);
    this.add(child, level);
    return child;
  }

  add(child: ChildProcess, level: number): void {
    const { pid } = child;
    if (pid === undefined) return;
    this.#priorities.add(pid, level);
    // A runner that watches its own parent is never paused, or the agent's death could leave it so.
    if (!child.spawnargs.includes(WATCH_PARENT)) this.#throttle.add(pid, coresAt(level));
    const remove = (): void => {
      child.off("exit", remove);
      this.#removals.delete(child);
      this.#priorities.remove(pid);
      this.#throttle.remove(pid);
    };
    this.#removals.set(child, remove);
    child.on("exit", remove);
  }

  /** Stops counting a runner that has no work, so that it affects no other and needs no timer. */
  remove(child: ChildProcess): void {
    if (this.#removals.has(child)) this.#throttle.resume(child.pid ?? 0);
    this.#removals.get(child)?.();
  }
}
