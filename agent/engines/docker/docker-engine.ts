import { chmod } from "node:fs/promises";
import { uptime } from "node:os";
import type { Refusal } from "../../../core/model/execution.ts";
import { RunError } from "../../../core/model/failure.ts";
import { type DockerParams, demandOf, type Task } from "../../../core/model/task.ts";
import { Cleanup } from "../../../core/platform/cleanup.ts";
import { sha256 } from "../../../core/platform/ids.ts";
import type { Platform } from "../../../core/platform/platform.ts";
import type { Outbound } from "../../../core/remote/outbound.ts";
import type { AddressPolicy } from "../../egress/address-policy.ts";
import { type Gpu, gpusOf } from "../../fingerprint/devices.ts";
import { SystemFiles } from "../../fingerprint/system-files.ts";
import type { Persevere } from "../../link/persistence.ts";
import type { Cost, Unavailable } from "../../sources/source.ts";
import {
  checkStdin,
  type Engine,
  type EngineRun,
  type Exit,
  type Preparation,
  type RunRef,
  SUSPENDED,
  type Survivor,
} from "../engine.ts";
import { endpointsOf, type PortPool } from "../ports.ts";
import { DockerApi, DockerRefusal } from "./api.ts";
import { mountPointsIn } from "./binds.ts";
import { containerSpecFor, type Grants } from "./container-spec.ts";
import { Containers } from "./containers.ts";
import { caveatsOf, DaemonWatch } from "./daemon.ts";
import { DevicePolicy, type Plugged } from "./device-policy.ts";
import { Helpers } from "./helpers.ts";
import { ImageCollector, type ImageCollectorOptions } from "./image-collector.ts";
import { Images } from "./images.ts";
import { MemoryGuard } from "./memory-guard.ts";
import { executionOf, labelsFor, noteOf } from "./note.ts";
import { openProxy } from "./proxy-socket.ts";
import { startFailure } from "./refusals.ts";
import { Sweeper } from "./sweeper.ts";
import { watchContainer } from "./watch.ts";

/** For so long, Docker is taken to be restarting: it is still advertised, and jobs wait for it. */
const OUTAGE_MS_MAX = 300_000;

export interface DockerSettings {
  /** The sockets at which Docker may be. None, if absent. */
  dockerSockets?: string[];
  /** Where `docker login` keeps its file. */
  dockerConfig?: string;
  allowedDevices?: string[];
}

export interface DockerEngineOptions
  extends Platform,
    DockerSettings,
    Pick<ImageCollectorOptions, "store" | "heldAssignments"> {
  /** The agent's own, which tells its containers from any others. */
  directory: string;
  addresses: AddressPolicy;
  outbound?: Outbound;
  ports: PortPool;
  persevere: Persevere;
  /** Where /proc and /sys are. */
  systemRoot?: string;
}

interface Launched {
  id: string;
  relayId: string | undefined;
}

/** Runs tasks in containers, which outlast the agent. */
export class DockerEngine implements Engine {
  readonly windsDown = true;
  readonly #options: DockerEngineOptions;
  readonly #daemon: DaemonWatch;
  readonly #containers: Containers;
  readonly #collector: ImageCollector;
  readonly #images: Images;
  readonly #helpers: Helpers;
  readonly #sweeper: Sweeper;
  readonly #devices: DevicePolicy;
  readonly #files: SystemFiles;
  readonly #memory: MemoryGuard;
  /** The executions whose containers are wanted, each with what it holds of the node. */
  readonly #active = new Map<string, { grants?: Grants; survivor?: Launched; cores?: number }>();
  #seenAtMs = Number.NEGATIVE_INFINITY;

  constructor(options: DockerEngineOptions) {
    const api = new DockerApi(options.dockerSockets ?? []);
    this.#options = options;
    this.#files = new SystemFiles(options.systemRoot);
    this.#memory = new MemoryGuard(api, this.#files, options.clock);
    this.#daemon = new DaemonWatch(api, options.logger);
    this.#containers = new Containers(api, sha256(options.directory).slice(0, 16));
    this.#collector = new ImageCollector({ ...options, api, daemon: this.#daemon });
    this.#images = new Images({
      ...options,
      api,
      collector: this.#collector,
      configDirectory: options.dockerConfig,
    });
    this.#helpers = new Helpers(api, this.#containers);
    this.#sweeper = new Sweeper({
      containers: this.#containers,
      helpers: this.#helpers,
      daemon: this.#daemon,
      logger: options.logger,
      isWanted: (executionId) => this.#active.has(executionId),
    });
    this.#devices = new DevicePolicy(options.allowedDevices ?? []);
  }

  /** Reads which images an earlier process pulled. */
  start(): Promise<void> {
    return this.#collector.start();
  }

  async isUsable(): Promise<boolean> {
    const isUp = (await this.#daemon.refresh()) !== undefined;
    const nowMs = this.#options.clock.monotonicMs();
    if (isUp) this.#seenAtMs = nowMs;
    if (isUp && this.#sweeper.isOwed) void this.#sweeper.sweep();
    return nowMs - this.#seenAtMs <= OUTAGE_MS_MAX;
  }

  get caveats(): string[] {
    return this.#daemon.current ? caveatsOf(this.#daemon.current) : [];
  }

  /** What the running containers have reserved in all. */
  get reservedCores(): number {
    return [...this.#active.values()].reduce((sum, { cores = 0 }) => sum + cores, 0);
  }

  async whyNot({ Devices = [], Network }: Task): Promise<Refusal | undefined> {
    if (!(await this.#daemon.refresh()))
      return { reason: "has a Docker that does not answer", temporary: true };
    for (const path of Devices) {
      const verdict = await this.#devices.check(path);
      if ("reason" in verdict) return verdict;
    }
    return this.#options.ports.whyNot(Network.Ports);
  }

  async survey(task: Task, signal: AbortSignal): Promise<Cost | Unavailable> {
    return this.#images.survey(paramsOf(task).Image, this.#daemon.require().architecture, signal);
  }

  async prepare(task: Task, preparation: Preparation): Promise<undefined> {
    await this.#images.ensure(paramsOf(task), this.#daemon.require().architecture, preparation);
  }

  async recover(runs: RunRef[]): Promise<Survivor[]> {
    this.#sweeper.isOwed = true;
    if (!this.#daemon.current) return [];
    const survivors: Survivor[] = [];
    for (const container of await this.#containers.list()) {
      const [executionId, note] = [executionOf(container), noteOf(container)];
      const isWanted = runs.some(
        (each) => each.executionId === executionId && each.run === note?.run,
      );
      // After a reboot its exit code is the shutdown's, and its results may never have reached the disk.
      if (
        !note ||
        !isWanted ||
        note.hasStdin ||
        note.bootId !== (await this.#bootId()) ||
        !/^(running|exited|stopped)$/.test(container.State)
      )
        continue;
      const { State } = await this.#containers.inspect(container.Id);
      const ranMs = State.Running ? uptime() * 1000 - note.uptimeMs : 0;
      this.#active.set(executionId, {
        grants: note,
        survivor: { id: container.Id, relayId: note.relayId },
      });
      this.#options.ports.hold(note.ports);
      survivors.push({ executionId, ranMs: Math.max(0, ranMs) });
    }
    await this.#sweeper.sweep();
    return survivors;
  }

  async run(run: EngineRun): Promise<Exit> {
    checkStdin(run);
    const { executionId } = run;
    const { clock, ports } = this.#options;
    const held = this.#active.get(executionId) ?? {};
    held.cores = demandOf(run.task).CPU;
    this.#active.set(executionId, held);
    const cleanup = new Cleanup();
    try {
      const egress = run.task.Network.Type === "HTTP" ? await openProxy(run, cleanup) : undefined;
      if (!held.grants) {
        held.grants = { devices: await this.#plug(run.task), ports: [], gpus: [] };
        const { GPU } = demandOf(run.task);
        if (GPU > 0) held.grants.gpus = this.#freeAmong(await gpusOf(this.#files)).slice(0, GPU);
        held.grants.ports = await ports.open(run.task.Network.Ports);
      }
      const { id, relayId } =
        held.survivor ?? (await this.#launch(run, held.grants, egress, cleanup));
      if (held.grants.ports.length > 0) run.announce(endpointsOf(held.grants.ports));
      const watched = {
        id,
        relayId,
        isPodman: this.#daemon.current?.isPodman ?? false,
        devices: held.grants.devices,
        containers: this.#containers,
        clock,
      };
      const isLimited = this.#daemon.current?.limits.memory ?? true;
      const guarded = isLimited ? run : this.#memory.watch(run, id, cleanup);
      return await watchContainer(guarded, watched).finally(async () => {
        if (run.signal.reason === SUSPENDED) return;
        await this.#sweeper.collect(id, executionId, resultsOf(run));
      });
    } finally {
      await cleanup.close();
      if (run.signal.reason !== SUSPENDED) {
        ports.release(held.grants?.ports ?? []);
        this.#active.delete(executionId);
        // The result need not wait for this.
        void this.#sweeper.sweep();
        void this.#collector.noteUse(paramsOf(run.task).Image);
      }
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#sweeper.done, this.#collector.close()]);
  }

  async #launch(
    run: EngineRun,
    grants: Grants,
    egress: string | undefined,
    cleanup: Cleanup,
  ): Promise<Launched> {
    const daemon = this.#daemon.require();
    const resultDirectories = resultsOf(run);
    for (const caveat of caveatsOf(daemon)) run.notify(caveat);
    // The image may run as any user. The data directory keeps the node's own users out.
    for (const directory of resultDirectories) await chmod(directory, 0o777);

    const relayId =
      egress && (await this.#helpers.startRelay(egress, daemon, labelsFor(run.executionId)));
    const labels = labelsFor(run.executionId, {
      ...grants,
      relayId,
      run: run.number,
      bootId: await this.#bootId(),
      uptimeMs: uptime() * 1000,
      resultDirectories,
      ...(run.stdin && { hasStdin: true }),
    });
    const mountPoints = mountPointsIn(await this.#files.text("/proc/self/mountinfo"));
    const surroundings = { ...grants, daemon, relayId, mountPoints, labels };
    try {
      const id = await this.#containers.create(containerSpecFor(run, surroundings));
      if (run.stdin) cleanup.add(await this.#containers.feed(id, run.stdin, run.signal));
      run.signal.throwIfAborted();
      await run.whileMountsHold(() => this.#containers.start(id));
      return { id, relayId };
    } catch (error) {
      throw error instanceof DockerRefusal ? startFailure(error) : error;
    }
  }

  async #plug({ Devices = [] }: Task): Promise<Plugged[]> {
    return Promise.all(
      Devices.map(async (path) => {
        const verdict = await this.#devices.check(path);
        if ("reason" in verdict)
          throw new RunError(
            "DeviceLost",
            `The node ${verdict.reason}`,
            "It changed after the bid.",
          );
        return verdict;
      }),
    );
  }

  #freeAmong(gpus: Gpu[]): Gpu[] {
    const taken = [...this.#active.values()].flatMap(({ grants }) => grants?.gpus ?? []);
    return gpus.filter(
      (gpu) => !taken.some(({ name, index }) => name === gpu.name && index === gpu.index),
    );
  }

  #bootId(): Promise<string | undefined> {
    return this.#files.text("/proc/sys/kernel/random/boot_id");
  }
}

function paramsOf({ Engine }: Task): DockerParams {
  return Engine.Params as DockerParams;
}

function resultsOf({ results }: EngineRun): string[] {
  return results.map(({ hostPath }) => hostPath);
}
