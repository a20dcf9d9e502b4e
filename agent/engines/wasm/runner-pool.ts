import { availableParallelism } from "node:os";
import { Alarm, type Cancel, type Clock } from "../../../core/platform/clock.ts";
import { type Deferred, deferred } from "../../../core/platform/promises.ts";
import type { RunnerProcess } from "./runner-process.ts";

/** An idle runner holds tens of MiB, which matters on a small device. */
const IDLE_MS_MAX = 25_000;
/** About how long a runner takes to start. */
const START_MS = 50;
const LATEST_RUN_WEIGHT = 1 / 8;

/** Warm runner processes. The node's limit on executions bounds their number. */
export class RunnerPool {
  readonly #clock: Clock;
  readonly #start: () => Promise<RunnerProcess>;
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
  #starting: Promise<void> | undefined;
  #isClosed = false;

  constructor(clock: Clock, start: () => Promise<RunnerProcess>, cores = availableParallelism()) {
    this.#clock = clock;
    this.#cores = cores;
    this.#nextCheck = new Alarm(clock);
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
    const wasLong = nowMs - (this.#takenAtMs.get(runner) ?? nowMs) > START_MS;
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
    const leftMs = this.#reusedAtMs + START_MS - this.#clock.monotonicMs();
    if (this.#all.size < this.#cores || this.#longRunRatio > 1 / 2 || leftMs <= 0) this.#grow();
    else if (!this.#nextCheck.isSet) this.#nextCheck.set(leftMs, () => this.#growIfNeeded());
  }

  /** Starts a runner, unless one is already starting. */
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
        this.#growIfNeeded();
      });
  }

  #retire(runner: RunnerProcess): void {
    void runner.kill().then(() => this.#all.delete(runner));
  }
}
