import { readdirSync } from "node:fs";
import { getPriority, setPriority } from "node:os";

/** Linux gives a thread this many times the weight of one whose nice value is higher by 1. */
const WEIGHT_RATIO = 1.25;
const NICE_MAX = 19;
const CORES_MIN = 0.001;

/**
 * A reservation's level is the number of nice steps by which it is below a whole core. A guest has
 * one thread, so every reservation of a core or more has level 0.
 */
export function levelOf(cores: number): number {
  return Math.max(0, Math.floor(-Math.log(Math.max(cores, CORES_MIN)) / Math.log(WEIGHT_RATIO)));
}

/** The largest reservation that has this level. */
export function coresAt(level: number): number {
  return WEIGHT_RATIO ** -level;
}

/**
 * Makes the kernel share the CPU among runners in proportion to their reservations. It uses nice
 * values, which need neither privileges nor a cgroup. Nice values compare only within one session
 * and one cgroup, so runners must stay in the agent's.
 *
 * The largest reservation keeps the agent's own priority, so that a node whose tasks are all alike
 * loses nothing to other programs.
 */
export class Priorities {
  readonly #levels = new Map<number, number>();
  /** Only root can lower a nice value again, so this level is kept until every runner has exited. */
  #topLevel = Number.POSITIVE_INFINITY;

  add(pid: number, level: number): void {
    this.#levels.set(pid, level);
    const affected = level < this.#topLevel ? this.#levels : new Map([[pid, level]]);
    this.#topLevel = Math.min(this.#topLevel, level);
    for (const [each, itsLevel] of affected)
      if (itsLevel > this.#topLevel)
        renice(each, Math.min(getPriority() + itsLevel - this.#topLevel, NICE_MAX));
  }

  remove(pid: number): void {
    this.#levels.delete(pid);
    if (this.#levels.size === 0) this.#topLevel = Number.POSITIVE_INFINITY;
  }
}

/** On Linux each thread has its own nice value, which a new thread inherits from its creator. */
function renice(pid: number, nice: number): void {
  const done = new Set<number>();
  for (let left = [pid]; left.length > 0; left = threadsOf(pid).filter((id) => !done.has(id)))
    for (const id of left) {
      done.add(id);
      try {
        setPriority(id, nice);
      } catch {
        // The thread has ended, or the runtime has already given it a lower priority.
      }
    }
}

function threadsOf(pid: number): number[] {
  try {
    return readdirSync(`/proc/${pid}/task`).map(Number);
  } catch {
    return [];
  }
}
