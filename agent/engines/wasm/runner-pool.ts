import type { Cancel, Clock } from "../../../core/platform/clock.ts";
import { type Deferred, deferred } from "../../../core/platform/promises.ts";
import type { RunnerProcess } from "./runner-process.ts";

/** An idle runner holds tens of MiB, which a Pi has better uses for. */
const IDLE_MS_MAX = 25_000;

/** Warm runner processes. The node's limit on executions is what bounds their number. */
export class RunnerPool {
  readonly #clock: Clock;
  readonly #start: () => Promise<RunnerProcess>;
  readonly #all = new Set<RunnerProcess>();
  readonly #idle: { runner: RunnerProcess; cancelExpiry: Cancel }[] = [];
  readonly #waiters: Deferred<RunnerProcess>[] = [];
  #starting: Promise<void> | undefined;
  #isClosed = false;

  constructor(clock: Clock, start: () => Promise<RunnerProcess>) {
    this.#clock = clock;
    this.#start = start;
    this.#grow();
  }

  async acquire(signal: AbortSignal): Promise<RunnerProcess> {
    signal.throwIfAborted();
    // The last one in is the warmest, and lets the others expire.
    for (let idle = this.#idle.pop(); idle; idle = this.#idle.pop()) {
      idle.cancelExpiry();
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
    this.#grow();
    return waiter.promise.finally(() => signal.removeEventListener("abort", onAbort));
  }

  release(runner: RunnerProcess): void {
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
    for (const { cancelExpiry } of this.#idle.splice(0)) cancelExpiry();
    await this.#starting;
    await Promise.all([...this.#all].map((runner) => runner.kill()));
  }

  /** One at a time: a burst of short runs is served by reuse before it has cost many processes. */
  #grow(): void {
    if (this.#isClosed) return;
    this.#starting ??= this.#start()
      .then(
        (runner) => {
          this.#all.add(runner);
          this.release(runner);
        },
        (error: unknown) => this.#waiters.shift()?.reject(error),
      )
      .then(() => {
        this.#starting = undefined;
        if (this.#waiters.length > 0) this.#grow();
      });
  }

  #retire(runner: RunnerProcess): void {
    void runner.kill().then(() => this.#all.delete(runner));
  }
}
