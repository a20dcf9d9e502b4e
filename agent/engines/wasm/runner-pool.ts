import { availableParallelism } from "node:os";
import { Alarm, type Cancel, type Clock } from "../../../core/platform/clock.ts";
import { type Deferred, deferred } from "../../../core/platform/promises.ts";
import type { RunnerProcess } from "./runner-process.ts";

/** An idle runner holds tens of MiB, which a Pi has better uses for. */
const IDLE_MS_MAX = 25_000;
/** About what it takes to start one. */
const PATIENCE_MS = 50;
const LATEST_RUN_WEIGHT = 1 / 8;

/** Warm runner processes. The node's limit on executions is what bounds their number. */
export class RunnerPool {
  readonly #clock: Clock;
  readonly #start: () => Promise<RunnerProcess>;
  readonly #all = new Set<RunnerProcess>();
  readonly #idle: { runner: RunnerProcess; cancelExpiry: Cancel }[] = [];
  readonly #waiters: Deferred<RunnerProcess>[] = [];
  readonly #takenAtMs = new WeakMap<RunnerProcess, number>();
  readonly #nextLook: Alarm;
  readonly #cores: number;
  /** When a runner was last given back, or taken from the idle ones. */
  #reusedAtMs = Number.NEGATIVE_INFINITY;
  /** A moving average, of the runs that took longer than a start. */
  #shareOfLongRuns = 0;
  #starting: Promise<void> | undefined;
  #isClosed = false;

  constructor(clock: Clock, start: () => Promise<RunnerProcess>, cores = availableParallelism()) {
    this.#clock = clock;
    this.#cores = cores;
    this.#nextLook = new Alarm(clock);
    this.#start = start;
    this.#grow();
  }

  async acquire(signal: AbortSignal): Promise<RunnerProcess> {
    const runner = await this.#next(signal);
    this.#takenAtMs.set(runner, this.#clock.monotonicMs());
    return runner;
  }

  async #next(signal: AbortSignal): Promise<RunnerProcess> {
    signal.throwIfAborted();
    // The last one in is the warmest, and lets the others expire.
    for (let idle = this.#idle.pop(); idle; idle = this.#idle.pop()) {
      idle.cancelExpiry();
      this.#reusedAtMs = this.#clock.monotonicMs();
      if (idle.runner.isUsable) return idle.runner;
      this.#retire(idle.runner);
    }
    const waiter = deferred<RunnerProcess>();
    const onAbort = (): void => {
      const place = this.#waiters.indexOf(waiter);
      if (place >= 0) this.#waiters.splice(place, 1)[0]?.reject(signal.reason);
    };
    this.#waiters.push(waiter);
    signal.addEventListener("abort", onAbort);
    this.#growIfOfUse();
    return waiter.promise.finally(() => signal.removeEventListener("abort", onAbort));
  }

  release(runner: RunnerProcess): void {
    const nowMs = this.#clock.monotonicMs();
    const wasLong = nowMs - (this.#takenAtMs.get(runner) ?? nowMs) > PATIENCE_MS;
    this.#shareOfLongRuns += LATEST_RUN_WEIGHT * (Number(wasLong) - this.#shareOfLongRuns);
    if (runner.isUsable) this.#reusedAtMs = nowMs;
    this.#offer(runner);
  }

  #offer(runner: RunnerProcess): void {
    if (!runner.isUsable || this.#isClosed) {
      this.#retire(runner);
      return;
    }
    const waiter = this.#waiters.shift();
    if (waiter) {
      waiter.resolve(runner);
      return;
    }
    const cancelExpiry = this.#clock.after(IDLE_MS_MAX, () => {
      this.#idle.splice(
        this.#idle.findIndex((idle) => idle.runner === runner),
        1,
      );
      this.#retire(runner);
    });
    this.#idle.push({ runner, cancelExpiry });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#nextLook.clear();
    for (const { cancelExpiry } of this.#idle.splice(0)) cancelExpiry();
    await this.#starting;
    await Promise.all([...this.#all].map((runner) => runner.kill()));
  }

  /** Past one to a core, short runs are served sooner by reuse than by a new process. */
  #growIfOfUse(): void {
    if (this.#waiters.length === 0 || this.#isClosed) return;
    const leftMs = this.#reusedAtMs + PATIENCE_MS - this.#clock.monotonicMs();
    if (this.#all.size < this.#cores || this.#shareOfLongRuns > 1 / 2 || leftMs <= 0) this.#grow();
    else if (!this.#nextLook.isSet) this.#nextLook.set(leftMs, () => this.#growIfOfUse());
  }

  /** One at a time. */
  #grow(): void {
    if (this.#isClosed) return;
    this.#starting ??= this.#start()
      .then(
        (runner) => {
          this.#all.add(runner);
          this.#offer(runner);
        },
        (error: unknown) => this.#waiters.shift()?.reject(error),
      )
      .then(() => {
        this.#starting = undefined;
        this.#growIfOfUse();
      });
  }

  #retire(runner: RunnerProcess): void {
    void runner.kill().then(() => this.#all.delete(runner));
  }
}
