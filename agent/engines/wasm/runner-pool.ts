import { availableParallelism } from "node:os";
import { Alarm, type Cancel, type Clock } from "../../../core/platform/clock.ts";
import { type Deferred, deferred } from "../../../core/platform/promises.ts";
import type { RunnerProcess } from "./runner-process.ts";

/** A runner that has been busy holds tens of MiB, which matters on a small device. */
const IDLE_MS_MAX = 25_000;
/** The bounds on how long a runner's start is taken to last. It is slower on a small or busy node. */
const START_MS = { min: 50, max: 500 };
const LATEST_RUN_WEIGHT = 1 / 8;

export interface RunnerSupply {
  start(): Promise<RunnerProcess>;
  /** Takes a runner whose retirement leaves the pool with no idle one. It must end or keep it. */
  takeLast(runner: RunnerProcess): void;
}

/** Warm runner processes. The node's limit on executions bounds their number. */
export class RunnerPool {
  readonly #clock: Clock;
  readonly #supply: RunnerSupply;
  readonly #all = new Set<RunnerProcess>();
  readonly #idle: { runner: RunnerProcess; cancelExpiry: Cancel }[] = [];
  readonly #waiters: Deferred<RunnerProcess>[] = [];
  readonly #takenAtMs = new WeakMap<RunnerProcess, number>();
  readonly #nextCheck: Alarm;
  readonly #cores: number;
  /** When a runner was last released, or taken from the idle list. */
  #reusedAtMs = Number.NEGATIVE_INFINITY;
  /** A moving average of the fraction of runs that took longer than a runner's start. */
  #longRunRatio = 0;
  #startMs = START_MS.min;
  #starting: Promise<void> | undefined;
  #isClosed = false;

  constructor(clock: Clock, supply: RunnerSupply, cores = availableParallelism()) {
    this.#clock = clock;
    this.#cores = cores;
    this.#nextCheck = new Alarm(clock);
    this.#supply = supply;
    this.#grow();
  }

  async acquire(signal: AbortSignal): Promise<RunnerProcess> {
    const runner = await this.#next(signal);
    this.#takenAtMs.set(runner, this.#clock.monotonicMs());
    return runner;
  }

  async #next(signal: AbortSignal): Promise<RunnerProcess> {
    signal.throwIfAborted();
    // The most recently used runner is the warmest, and taking it lets the others expire.
    for (let idle = this.#idle.pop(); idle; idle = this.#idle.pop()) {
      idle.cancelExpiry();
      this.#reusedAtMs = this.#clock.monotonicMs();
      if (idle.runner.isUsable) return idle.runner;
      this.#retire(idle.runner);
    }
    const waiter = deferred<RunnerProcess>();
    const onAbort = (): void => {
      const index = this.#waiters.indexOf(waiter);
      if (index >= 0) this.#waiters.splice(index, 1)[0]?.reject(signal.reason);
    };
    this.#waiters.push(waiter);
    signal.addEventListener("abort", onAbort);
    this.#growIfNeeded();
    return waiter.promise.finally(() => signal.removeEventListener("abort", onAbort));
  }

  release(runner: RunnerProcess): void {
    const nowMs = this.#clock.monotonicMs();
    const wasLong = nowMs - (this.#takenAtMs.get(runner) ?? nowMs) > this.#startMs;
    this.#longRunRatio += LATEST_RUN_WEIGHT * (Number(wasLong) - this.#longRunRatio);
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
    this.#nextCheck.clear();
    for (const { cancelExpiry } of this.#idle.splice(0)) cancelExpiry();
    await this.#starting;
    await Promise.all([...this.#all].map((runner) => runner.kill()));
  }

  /** Beyond one runner per core, short runs get a reused runner sooner than a new one. */
  #growIfNeeded(): void {
    if (this.#waiters.length === 0 || this.#isClosed) return;
    const leftMs = this.#reusedAtMs + this.#startMs - this.#clock.monotonicMs();
    if (this.#all.size < this.#cores || this.#longRunRatio > 1 / 2 || leftMs <= 0) this.#grow();
    else if (!this.#nextCheck.isSet) this.#nextCheck.set(leftMs, () => this.#growIfNeeded());
  }

  /** Starts a runner, unless one is already starting. */
  #grow(): void {
    if (this.#isClosed) return;
    const beganMs = this.#clock.monotonicMs();
    this.#starting ??= this.#supply
      .start()
      .then(
        (runner) => {
          const tookMs = this.#clock.monotonicMs() - beganMs;
          this.#startMs = Math.min(Math.max(tookMs, START_MS.min), START_MS.max);
          this.#all.add(runner);
          this.#offer(runner);
        },
        (error: unknown) => this.#waiters.shift()?.reject(error),
      )
      .then(() => {
        this.#starting = undefined;
        this.#growIfNeeded();
      });
  }

  #retire(runner: RunnerProcess): void {
    if (this.#idle.length > 0 || this.#isClosed) {
      void runner.kill().then(() => this.#all.delete(runner));
      return;
    }
    this.#all.delete(runner);
    this.#supply.takeLast(runner);
  }
}
