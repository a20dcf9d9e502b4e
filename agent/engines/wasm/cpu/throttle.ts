import { availableParallelism } from "node:os";
import { Alarm, type Clock } from "../../../../core/platform/clock.ts";
import { idleMs, usedMsOf } from "./processor-time.ts";

/** The kernel counts processor time in steps of 10 ms, so a shorter interval would be too coarse. */
const REVIEW_INTERVAL_MS = 500;
/** No pause is longer than this. Docker throttles containers with the same period. */
const PERIOD_MS = 100;
/** While this many cores are idle, no container is waiting for a core. */
const SPARE_CORES = 0.1;

interface Runner {
  reservedCores: number;
  /** The runner's processor time at the last review. */
  usedMs: number;
  /** The fraction of each period in which the runner may run. */
  duty: number;
  nextStop: Alarm;
  nextResume: Alarm;
}

/**
 * Keeps runners from taking the CPU that containers have reserved. Containers are in other cgroups,
 * where the runners' nice values don't count. So while no core is idle, a runner that uses more than
 * its reservation is paused for a part of each period.
 */
export class Throttle {
  readonly #clock: Clock;
  readonly #containerCores: () => number;
  readonly #runners = new Map<number, Runner>();
  readonly #nextReview: Alarm;
  readonly #nextPeriod: Alarm;
  #reviewed: { atMs: number; idleMs: number } | undefined;

  constructor(clock: Clock, containerCores: () => number) {
    this.#clock = clock;
    this.#containerCores = containerCores;
    this.#nextReview = new Alarm(clock);
    this.#nextPeriod = new Alarm(clock);
  }

  add(pid: number, reservedCores: number): void {
    const [nextStop, nextResume] = [new Alarm(this.#clock), new Alarm(this.#clock)];
    this.#runners.set(pid, { reservedCores, usedMs: 0, duty: 1, nextStop, nextResume });
    if (!this.#nextReview.isSet) this.#review();
  }

  /** Ends any pause of the runner. */
  resume(pid: number): void {
    const runner = this.#runners.get(pid);
    if (runner) setDuty(pid, runner, 1);
  }

  remove(pid: number): void {
    this.#runners.get(pid)?.nextStop.clear();
    this.#runners.get(pid)?.nextResume.clear();
    this.#runners.delete(pid);
    if (this.#runners.size > 0) return;
    this.#nextReview.clear();
    this.#nextPeriod.clear();
    this.#reviewed = undefined;
  }

  #review(): void {
    this.#nextReview.set(REVIEW_INTERVAL_MS, () => this.#review());
    const containerCores = this.#containerCores();
    if (containerCores === 0) {
      this.#reviewed = undefined;
      for (const [pid, runner] of this.#runners) setDuty(pid, runner, 1);
      return;
    }
    const last = this.#reviewed;
    const now = { atMs: this.#clock.monotonicMs(), idleMs: idleMs() };
    this.#reviewed = now;
    const uses = [...this.#runners].map(([pid, runner]) => {
      const beforeMs = runner.usedMs;
      runner.usedMs = usedMsOf(pid);
      return { pid, runner, ms: runner.usedMs - beforeMs };
    });
    if (!last) return;

    const elapsedMs = now.atMs - last.atMs;
    const usedMs = uses.reduce((sum, { ms }) => sum + ms, 0);
    // Runners may use the time that containers have not reserved, or all that nothing else used.
    const unreservedMs = (availableParallelism() - containerCores) * elapsedMs;
    const uncontendedMs = usedMs + now.idleMs - last.idleMs;
    const allowedMs = Math.max(unreservedMs, uncontendedMs) - SPARE_CORES * elapsedMs;
    for (const { pid, runner, ms } of uses) {
      const reservedMs = runner.reservedCores * elapsedMs;
      const duty = ms > 0 ? runner.duty * Math.max(allowedMs / usedMs, reservedMs / ms) : 1;
      setDuty(pid, runner, Math.min(Math.max(duty, runner.reservedCores), 1));
    }
    if (!this.#nextPeriod.isSet) this.#beginPeriod();
  }

  /** The runners take turns. If all paused at once, containers would be starved between the pauses. */
  #beginPeriod(): void {
    let startMs = 0;
    for (const [pid, { duty, nextStop, nextResume }] of this.#runners) {
      if (duty === 1) continue;
      const endMs = (startMs + duty * PERIOD_MS) % PERIOD_MS;
      nextResume.set(startMs, () => signal(pid, "SIGCONT"));
      nextStop.set(endMs, () => signal(pid, "SIGSTOP"));
      this.#nextPeriod.set(PERIOD_MS, () => this.#beginPeriod());
      startMs = endMs;
    }
  }
}

function setDuty(pid: number, runner: Runner, duty: number): void {
  if (duty === 1 && runner.duty < 1) {
    runner.nextStop.clear();
    signal(pid, "SIGCONT");
  }
  runner.duty = duty;
}

function signal(pid: number, name: "SIGSTOP" | "SIGCONT"): void {
  try {
    process.kill(pid, name);
  } catch {
    // The runner has just ended.
  }
}
