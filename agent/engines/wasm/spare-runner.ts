import { getPriority } from "node:os";
import { MiB } from "../../../core/base/units.ts";
import type { Clock } from "../../../core/platform/clock.ts";
import { guardMemory, privateBytesOf } from "./memory-guard.ts";
import type { RunnerProcess } from "./runner-process.ts";

/** A runner that has grown by more than this since its start is replaced by a fresh one. */
const GROWTH_BYTES_MAX = 2 * MiB;

/** Compiling the likely module is charged to no job, and the next job may be waiting for it. */
const PRELOAD_MAX = { ms: 1000, bytes: 16 * MiB };

/**
 * Keeps one small runner between jobs, so that the next job need not wait for a start. The runner
 * is in no pool and has the agent's own priority, so it can serve any reservation.
 */
export class SpareRunner {
  /** The file of the module that the next job most likely runs. */
  likelyModule: string | undefined;
  readonly #clock: Clock;
  readonly #start: () => Promise<RunnerProcess>;
  #spare: Promise<RunnerProcess | undefined> | undefined;
  #isClosed = false;

  constructor(clock: Clock, start: () => Promise<RunnerProcess>) {
    this.#clock = clock;
    this.#start = start;
  }

  /** Takes a runner that its pool no longer needs. It, or a fresh one, becomes the spare. */
  offer(used: RunnerProcess): void {
    if (this.#isClosed) void used.kill();
    // A spare that can't start is no loss, since the next job starts a runner and reports why.
    else this.#spare = this.#choose(used, this.#spare).catch(() => undefined);
  }

  async take(): Promise<RunnerProcess | undefined> {
    const spare = this.#spare;
    this.#spare = undefined;
    const runner = await spare;
    return runner?.isUsable ? runner : undefined;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await (await this.take())?.kill();
  }

  async #choose(
    used: RunnerProcess,
    earlier: Promise<RunnerProcess | undefined> | undefined,
  ): Promise<RunnerProcess | undefined> {
    const current = await earlier;
    if (!current?.isUsable && (await this.#canKeep(used))) return used;
    await used.kill();
    if (current?.isUsable || this.#isClosed) return current;
    const preloaded = this.likelyModule && (await this.#startWith(this.likelyModule));
    if (preloaded) return preloaded;
    const fresh = await this.#start();
    await fresh.prepareToIdle();
    return fresh;
  }

  /** Starts a runner that has compiled the module, unless that takes too much time or memory. */
  async #startWith(module: string): Promise<RunnerProcess | undefined> {
    const runner = await this.#start();
    const kill = (): void => void runner.kill();
    const guards = [
      this.#clock.after(PRELOAD_MAX.ms, kill),
      guardMemory(this.#clock, runner.pid, 0, kill),
    ];
    await runner.prepareToIdle(module);
    for (const cancel of guards) cancel();
    const grownBytes = (privateBytesOf(runner.pid) ?? 0) - (runner.startBytes ?? 0);
    if (runner.isUsable && grownBytes <= PRELOAD_MAX.bytes) return runner;
    if (this.likelyModule === module) this.likelyModule = undefined;
    await runner.kill();
    return undefined;
  }

  async #canKeep(runner: RunnerProcess): Promise<boolean> {
    await runner.prepareToIdle();
    const { isUsable, pid, startBytes } = runner;
    const bytes = privateBytesOf(pid);
    if (!isUsable || bytes === undefined || startBytes === undefined) return false;
    // Only root can lower a nice value again.
    return bytes - startBytes <= GROWTH_BYTES_MAX && getPriority(pid) <= getPriority();
  }
}
