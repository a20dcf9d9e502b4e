import { RunError } from "../../../core/base/failure.ts";
import { parseCpu } from "../../../core/base/units.ts";
import type { Refusal } from "../../../core/model/execution.ts";
import { bringsComponent } from "../../../core/model/task/component.ts";
import { demandOf, type Task } from "../../../core/model/task/task.ts";
import type { WasmSupport } from "../../../core/model/wasm/features.ts";
import { Cleanup } from "../../../core/platform/cleanup.ts";
import type { Clock } from "../../../core/platform/clock.ts";
import type { Logger } from "../../../core/platform/logger.ts";
import { deferred } from "../../../core/platform/promises.ts";
import type { FileCache } from "../../cache/file-cache.ts";
import { checkStdin, type Engine, type EngineRun, type Exit } from "../engine.ts";
import type { PortPool } from "../ports.ts";
import { CpuSharing } from "./cpu/cpu-sharing.ts";
import { levelOf } from "./cpu/priorities.ts";
import { RunHost } from "./host/run-host.ts";
import { hasJco, JCO_HINT, Transpiler } from "./host/transpiler.ts";
import { guardMemory } from "./memory-guard.ts";
import { readOwnLimits } from "./process-limits.ts";
import { findRestrictions, type Restriction } from "./restrictions.ts";
import { requestFor } from "./run-request.ts";
import { RunnerPool } from "./runner-pool.ts";
import { defaultRunnerCommand, RunnerProcess, spawnRunner } from "./runner-process.ts";
import type { RunRequest } from "./runner-protocol.ts";
import { SpareRunner } from "./spare-runner.ts";

/** The default reservation, for which a runner is started in advance. */
const DEFAULT_CORES = 0.1;

/**
 * How long start-up waits for the first runner's features. If they come later, they are advertised
 * then.
 */
const FIRST_RUNNER_MS_MAX = 10_000;

export interface WasmEngineOptions {
  clock: Clock;
  logger: Logger;
  cache: FileCache;
  ports: PortPool;
  runnerCommand?: [string, ...string[]];
  /** The cores that running containers have reserved. */
  containerCores?(): number;
  /** An engine without this is not a node's, so its queries have no built-in tables. */
  nodeLabels?(): Record<string, string>;
  /** An engine with this keeps a spare runner, once it or an earlier process has run a task. */
  usage?: { wasUsed: boolean; onFirstUse(): void };
}

/** Runs core modules and components in child processes, so that any guest can be killed. */
export class WasmEngine implements Engine {
  readonly #options: WasmEngineOptions;
  /** One pool for each reservation level, because a runner's priority can't be raised again. */
  readonly #pools = new Map<number, RunnerPool>();
  readonly #command: Promise<[string, ...string[]]>;
  readonly #sharing: CpuSharing;
  readonly #transpiler: Transpiler;
  readonly #spare: SpareRunner;
  readonly #firstStart = deferred();
  /** Resolves once the two fields below are known, or after `FIRST_RUNNER_MS_MAX`. */
  readonly #probed: Promise<void>;
  #support: WasmSupport | undefined;
  #restrictions: Restriction[] = [];
  #keepsSpare: boolean;

  constructor(options: WasmEngineOptions) {
    const { clock, cache, runnerCommand, containerCores = () => 0 } = options;
    this.#options = options;
    this.#keepsSpare = options.usage?.wasUsed ?? false;
    this.#command = runnerCommand ? Promise.resolve(runnerCommand) : defaultRunnerCommand();
    this.#spare = new SpareRunner(clock, async () =>
      RunnerProcess.start(spawnRunner(await this.#command)),
    );
    this.#sharing = new CpuSharing(clock, containerCores);
    this.#transpiler = new Transpiler(clock, cache, this.#command, this.#sharing);
    this.#poolAt(levelOf(DEFAULT_CORES));
    this.#probed = new Promise((resolve) => {
      const cancel = clock.after(FIRST_RUNNER_MS_MAX, resolve);
      void this.#probe().then(cancel).then(resolve);
    });
  }

  get caveats(): string[] {
    return this.#restrictions.map(({ effect, fix }) => `This node ${effect}. ${fix}`);
  }

  /** The first runner reports the features, so the agent itself loads no Wasm. */
  async wasmSupport(): Promise<WasmSupport | undefined> {
    await this.#probed;
    return this.#support;
  }

  /** Waits for the probe, so that the node's first description includes the caveats. */
  async isUsable(): Promise<boolean> {
    await this.#probed;
    return true;
  }

  async whyNot(task: Task): Promise<Refusal | undefined> {
    if (bringsComponent(task) && !hasJco()) {
      const what = task.Engine.Type === "python" ? "Python, which is a component" : "components";
      return { reason: `can't run ${what}. ${JCO_HINT}`, temporary: false };
    }
    const { Memory } = demandOf(task);
    const exceeded = this.#restrictions.find(
      ({ memoryBytesMax = Memory }) => Memory > memoryBytesMax,
    );
    if (exceeded) return { reason: `${exceeded.effect}. ${exceeded.fix}`, temporary: false };
    return this.#options.ports.whyNot(task.Network.Ports);
  }

  async run(run: EngineRun): Promise<Exit> {
    checkStdin(run);
    const { clock, ports: pool, nodeLabels } = this.#options;
    const cleanup = new Cleanup();
    try {
      const ports = await pool.open(run.task.Network.Ports);
      cleanup.add({ close: () => pool.release(ports) });
      const request = requestFor(run, ports);
      this.#noteUse(request);
      const level = levelOf(parseCpu(run.task.Resources.CPU));
      const runners = this.#poolAt(level);
      const runner = await runners.acquire(run.signal);
      cleanup.add({ close: () => runners.release(runner) });
      const kill = (reason: unknown): void => void runner.kill(reason);
      cleanup.add({ close: guardMemory(clock, runner.pid, request.memoryBytesMax, kill) });
      const hostOptions = {
        run,
        ports,
        clock,
        kill,
        level,
        nodeLabels,
        transpiler: this.#transpiler,
      };
      /** Most runs of a series make no call, and so need no host. */
      let host: RunHost | undefined;
      const closeHost = (): void => {
        const closing = host?.close();
        if (closing) cleanup.add({ close: () => closing });
        host = undefined;
      };
      const inputs = [run, ...(run.series?.following ?? [])].map(({ stdin }) => stdin);
      const result = await runner
        .run(
          {
            head: request,
            bytes: Buffer.concat(inputs.filter((each) => each instanceof Uint8Array)),
          },
          {
            write: run.write,
            answer(call) {
              host ??= new RunHost(hostOptions);
              return host.answer(call);
            },
            onNext(result) {
              closeHost();
              run.series?.onNext("exit" in result ? result.exit : RunError.from(result.failure));
            },
          },
          run.signal,
        )
        .finally(closeHost);
      if ("exit" in result) return result.exit;
      throw RunError.from(result.failure);
    } finally {
      await cleanup.close();
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#spare, ...this.#pools.values()].map((each) => each.close()));
  }

  #noteUse({ entry, isJavaScript }: RunRequest): void {
    const { usage } = this.#options;
    if (!this.#keepsSpare) usage?.onFirstUse();
    this.#keepsSpare = usage !== undefined;
    if ("location" in entry && typeof entry.location !== "string" && !isJavaScript)
      this.#spare.likelyModule = entry.location.hostPath;
  }

  async #probe(): Promise<void> {
    this.#restrictions = await findRestrictions(await readOwnLimits(), await this.#command);
    for (const caveat of this.caveats) this.#options.logger.warn({}, caveat);
    await this.#firstStart.promise;
  }

  async #startRunner(level: number): Promise<RunnerProcess> {
    const spare = await this.#spare.take();
    if (spare) {
      this.#sharing.add(spare.child, level);
      return spare;
    }
    try {
      const runner = await RunnerProcess.start(this.#sharing.spawn(await this.#command, level));
      this.#support ??= runner.info?.support;
      return runner;
    } finally {
      this.#firstStart.resolve();
    }
  }

  #poolAt(level: number): RunnerPool {
    const pool =
      this.#pools.get(level) ??
      new RunnerPool(this.#options.clock, {
        start: () => this.#startRunner(level),
        takeLast: (runner) => {
          this.#sharing.remove(runner.child);
          if (this.#keepsSpare) this.#spare.offer(runner);
          else void runner.kill();
        },
      });
    this.#pools.set(level, pool);
    return pool;
  }
}
