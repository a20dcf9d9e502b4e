import { chmod } from "node:fs/promises";
import { uptime } from "node:os";
import { RunError } from "../../../core/base/failure.ts";
import type { Refusal } from "../../../core/model/execution.ts";
import type { UsedImage } from "../../../core/model/task/image.ts";
import { type DockerParams, demandOf, type Task } from "../../../core/model/task/task.ts";
import { Cleanup } from "../../../core/platform/cleanup.ts";
import { succeedsWithin } from "../../../core/platform/clock.ts";
import { sha256 } from "../../../core/platform/ids.ts";
import type { Platform } from "../../../core/platform/platform.ts";
import { abortable } from "../../../core/platform/promises.ts";
import type { Outbound } from "../../../core/remote/outbound.ts";
import type { AddressPolicy } from "../../egress/address-policy.ts";
import { type Gpu, gpusOf } from "../../fingerprint/devices.ts";
import { SystemFiles } from "../../fingerprint/system-files.ts";
import type { WithRetry } from "../../link/transfer-retry.ts";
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
import { devicesOf, nvidiaGroupsOf, takeGpus, usableAmong, whyUnusable } from "./gpus.ts";
import { Helpers } from "./helpers.ts";
import { hostNameFor } from "./host-name.ts";
import { ImageCollector, type ImageCollectorOptions } from "./image-collector.ts";
import { ImagePins } from "./image-pins.ts";
import { Images } from "./images.ts";
import { MemoryGuard } from "./memory-guard.ts";
import { executionOf, labelsFor, type Note, noteOf } from "./note.ts";
import { openProxy } from "./proxy-socket.ts";
import { startFailure } from "./refusals.ts";
import { Sweeper } from "./sweeper.ts";
import { watchContainer } from "./watch.ts";

/** For so long, Docker is taken to be restarting: it is still advertised, and jobs wait for it. */
const OUTAGE_MS_MAX = 300_000;

/** How long the agent's start waits for containers that it no longer wants to end. */
const ORPHAN_WAIT_MS_MAX = 15_000;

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
  withRetry: WithRetry;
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
  readonly #api: DockerApi;
  readonly #daemon: DaemonWatch;
  readonly #pins: ImagePins;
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
    this.#api = api;
    this.#pins = new ImagePins(options);
    this.#files = new SystemFiles(options.systemRoot);
    this.#memory = new MemoryGuard(api, this.#files, options.clock);
    this.#daemon = new DaemonWatch(api, options.logger);
    this.#containers = new Containers(api, sha256(options.directory).slice(0, 16));
    this.#collector = new ImageCollector({
      ...options,
      api,
      daemon: this.#daemon,
      pins: this.#pins,
    });
    this.#images = new Images({
      ...options,
      api,
      collector: this.#collector,
      pins: this.#pins,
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

  /** Reads which images an earlier process pulled and ran. */
  async start(): Promise<void> {
    await this.#pins.load();
    await this.#collector.start();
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

  async whyNot(task: Task): Promise<Refusal | undefined> {
    const { Devices = [], Network } = task;
    const daemon = await this.#daemon.refresh();
    if (!daemon) return { reason: "has a Docker that does not answer", temporary: true };
    const { GPU } = demandOf(task);
    const reason = GPU > 0 && whyUnusable(GPU, await gpusOf(this.#files), daemon);
    if (reason) return { reason, temporary: false };
    for (const path of Devices) {
      const verdict = await this.#devices.check(path);
      if ("reason" in verdict) return verdict;
    }
    return this.#options.ports.whyNot(Network.Ports);
  }

  async estimateCost(task: Task, signal: AbortSignal): Promise<Cost | Unavailable> {
    return this.#images.estimateCost(
      paramsOf(task).Image,
      this.#daemon.require().architecture,
      signal,
    );
  }

  async prepare(task: Task, preparation: Preparation): Promise<UsedImage> {
    return this.#images.ensure(paramsOf(task), this.#daemon.require(), preparation);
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
    // Their workspaces are removed next, so those with the usual grace period should be gone by then.
    await succeedsWithin(this.#options.clock, ORPHAN_WAIT_MS_MAX, this.#sweeper.whenStopped());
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
        await abortable(
          this.#sweeper.whenStopped((note) => contends(run, note)),
          run.signal,
        );
        const { GPU } = demandOf(run.task);
        const gpus = GPU > 0 ? usableAmong(await gpusOf(this.#files), this.#daemon.require()) : [];
        held.grants = { devices: [], ports: [], gpus: takeGpus(GPU, this.#freeAmong(gpus)) };
        held.grants.devices = [
          ...(await this.#plug(run.task)),
          ...(await devicesOf(held.grants.gpus, this.#options.systemRoot)),
        ];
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
        memoryGuard: this.#daemon.current?.limits.memory === false ? this.#memory : undefined,
      };
      return await watchContainer(run, watched).finally(async () => {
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
        void this.#collector.noteUse(run.image?.id ?? paramsOf(run.task).Image);
      }
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#sweeper.close(), this.#collector.close()]);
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
      job: run.job,
      bootId: await this.#bootId(),
      uptimeMs: uptime() * 1000,
      resultDirectories,
      ...(run.stdin && { hasStdin: true }),
    });
    const mountPoints = mountPointsIn(await this.#files.text("/proc/self/mountinfo"));
    const groupIds = await nvidiaGroupsOf(grants.gpus, this.#options.systemRoot);
    const hostName = await hostNameFor(run, { api: this.#api, daemon, files: this.#files });
    const surroundings = { ...grants, ...hostName, daemon, relayId, mountPoints, labels, groupIds };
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

/** Whether a container that is being stopped may hold what the run needs: its job's files, or hardware. */
function contends({ job, task }: EngineRun, note: Note): boolean {
  const holds = note.ports.length + note.devices.length + note.gpus.length > 0;
  const needs = Boolean(task.Network.Ports?.length || task.Devices?.length || demandOf(task).GPU);
  return note.job?.id === job?.id || (holds && needs);
}

function resultsOf({ results }: EngineRun): string[] {
  return results.map(({ hostPath }) => hostPath);
}
