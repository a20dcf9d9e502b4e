import type { ChildProcessWithoutNullStreams } from "node:child_process";
import type { Clock } from "../../../../core/platform/clock.ts";
import { spawnRunner, WATCH_PARENT } from "../runner-process.ts";
import { coresAt, Priorities } from "./priorities.ts";
import { Throttle } from "./throttle.ts";

/** Starts runners, and limits each to its share of the CPU until it exits. */
export class CpuSharing {
  readonly #priorities = new Priorities();
  readonly #throttle: Throttle;

  constructor(clock: Clock, containerCores: () => number) {
    this.#throttle = new Throttle(clock, containerCores);
  }

  spawn(command: [string, ...string[]], level: number): ChildProcessWithoutNullStreams {
    const child = spawnRunner(command);
    const { pid } = child;
    if (pid === undefined) return child;
    this.#priorities.add(pid, level);
    // A runner that watches its own parent is never paused, or the agent's death could leave it so.
    if (!command.includes(WATCH_PARENT)) this.#throttle.add(pid, coresAt(level));
    return child.once("exit", () => {
      this.#priorities.remove(pid);
      this.#throttle.remove(pid);
    });
  }
}
