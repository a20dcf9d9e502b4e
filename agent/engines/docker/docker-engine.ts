import { createReadStream } from "node:fs";
import { chmod } from "node:fs/promises";
import { uptime } from "node:os";
import type { Readable } from "node:stream";
import { RunError } from "../../../core/base/failure.ts";
import type { Refusal } from "../../../core/model/execution.ts";
import { matchesGpu } from "../../../core/model/gpus.ts";
import type { UsedImage } from "../../../core/model/task/image.ts";
import {
  type DockerParams,
  demandOf,
  gpuFilterOf,
  type Task,
} from "../../../core/model/task/task.ts";
import { Cleanup } from "../../../core/platform/cleanup.ts";
import { succeedsWithin } from "../../../core/platform/clock.ts";
import { sha256 } from "../../../core/platform/ids.ts";
import type { Platform } from "../../../core/platform/platform.ts";
import { abortable } from "../../../core/platform/promises.ts";
import { readBootId } from "../../fingerprint/board.ts";
import type { CustomResources } from "../../fingerprint/custom-resources.ts";
import { gpusOf, type HostGpu } from "../../fingerprint/gpus.ts";
import type { HostDevice } from "../../fingerprint/host-device.ts";
import { SystemFiles } from "../../fingerprint/system-files.ts";
import type { Cost, Unavailable } from "../../sources/source.ts";
import {
  checkStdin,
  type Engine,
  type EngineRun,
  type Exit,
  type Preparation,
  type RecoveredRun,
  type RunRef,
  SUSPENDED,
} from "../engine.ts";
import { endpointsOf, type PortPool } from "../ports.ts";
import { DockerApi, DockerRefusal } from "./api.ts";
import { mountPointsIn } from "./binds.ts";
import { containerSpecFor, type Grants } from "./container-spec.ts";
import { Containers } from "./containers.ts";
import { caveatsOf, DaemonWatch } from "./daemon.ts";
import { type Candidates, DevicePolicy, takeDevices } from "./device-policy.ts";
import { devicesOf, nvidiaGroupsOf, takeGpus, usableAmong, whyUnusable } from "./gpus.ts";
import { Helpers, openProxy } from "./helpers.ts";
import { hostNameFor } from "./host-name.ts";
import { ImageCollector, type ImageCollectorOptions } from "./image-collector.ts";
import { ImagePins } from "./image-pins.ts";
import { Images, type ImagesOptions } from "./images.ts";
import { executionOf, labelsFor, type RunRecord, recordOf } from "./labels.ts";
import { startFailure } from "./refusals.ts";
import { Sweeper } from "./sweeper.ts";
import { watchContainer } from "./watch.ts";

/** For this long, a silent Docker counts as restarting. It stays advertised, and jobs wait. */
const OUTAGE_MS_MAX = 300_000;

/** How long start-up waits for orphaned containers to stop. */
const ORPHAN_WAIT_MS_MAX = 15_000;

export interface DockerSettings {
  /** The socket paths to try. Without them, Docker is not used. */
  dockerSockets?: string[];
  /** Where `docker login` keeps its file. */
  dockerConfig?: string;
  allowedDevices?: string[];
  resources?: CustomResources;
}

export interface DockerEngineOptions
  extends Platform,
    DockerSettings,
    Pick<ImagesOptions, "addresses" | "outbound" | "withRetry">,
    Pick<ImageCollectorOptions, "store" | "heldAssignments"> {
  /** The agent's data directory, whose hash labels its containers. */
  directory: string;
  ports: PortPool;
  /** Where /proc and /sys are. */
  systemRoot?: string;
}

interface Launched {
  id: string;
  relayId: string | undefined;
}

/** Runs tasks in containers, which outlive the agent. */
export class DockerEngine implements Engine {
  readonly stopsGracefully = true;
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
  /** The executions whose containers must be kept, with the resources that each holds. */
  readonly #active = new Map<string, { grants?: Grants; survivor?: Launched; cores?: number }>();
  #seenAtMs = Number.NEGATIVE_INFINITY;

  constructor(options: DockerEngineOptions) {
    const api = new DockerApi(options.dockerSockets ?? []);
    this.#options = options;
    this.#api = api;
    this.#pins = new ImagePins(options);
    this.#files = new SystemFiles(options.systemRoot);
    this.#daemon = new DaemonWatch(api, options.logger);
    this.#containers = new Containers(api, sha256(options.directory).slice(0, 16));
    const shared = { ...options, api, daemon: this.#daemon, pins: this.#pins };
    this.#collector = new ImageCollector(shared);
    this.#images = new Images({ ...shared, collector: this.#collector });
    this.#helpers = new Helpers(api, this.#containers);
    this.#sweeper = new Sweeper({
      ...shared,
      containers: this.#containers,
      helpers: this.#helpers,
      isWanted: (executionId) => this.#active.has(executionId),
    });
    this.#devices = new DevicePolicy(options.allowedDevices ?? [], options.resources);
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
    if (isUp && this.#sweeper.isNeeded) void this.#sweeper.sweep();
    return nowMs - this.#seenAtMs <= OUTAGE_MS_MAX;
  }

  get caveats(): string[] {
    return this.#daemon.current ? caveatsOf(this.#daemon.current) : [];
  }

  /** The total CPU reservation of the running containers. */
  get reservedCores(): number {
    return [...this.#active.values()].reduce((sum, { cores = 0 }) => sum + cores, 0);
  }

  async whyNot(task: Task): Promise<Refusal | undefined> {
    const { Devices = [], Network } = task;
    const daemon = await this.#daemon.refresh();
    if (!daemon) return { reason: "has a Docker that does not answer", temporary: true };
    const { GPU } = demandOf(task);
    const reason = GPU > 0 && whyUnusable(GPU, await this.#gpusFor(task), daemon);
    if (reason) return { reason, temporary: false };
    for (const path of Devices) {
      const checked = await this.#devices.check(path);
      if ("reason" in checked) return checked;
    }
    for (const { name, count, devices } of await this.#devices.candidatesFor(task))
      if (devices.length < count)
        return { reason: `has only ${devices.length} ${name} plugged in`, temporary: true };
    return this.#options.ports.whyNot(Network.Ports);
  }

  async estimateCost(task: Task, signal: AbortSignal): Promise<Cost | Unavailable> {
    return this.#images.estimateCost(paramsOf(task).Image, this.#daemon.require(), signal);
  }

  async prepare(task: Task, preparation: Preparation): Promise<UsedImage> {
    return this.#images.ensure(paramsOf(task), this.#daemon.require(), preparation);
  }

  async recover(runs: RunRef[]): Promise<RecoveredRun[]> {
    this.#sweeper.isNeeded = true;
    if (!this.#daemon.current) return [];
    const survivors: RecoveredRun[] = [];
    for (const container of await this.#containers.list()) {
      const [executionId, record] = [executionOf(container), recordOf(container)];
      const isWanted = runs.some(
        (each) => each.executionId === executionId && each.run === record?.run,
      );
      // After a reboot, the exit code is the shutdown's, and the results may not be on disk.
      if (
        !record ||
        !isWanted ||
        record.hasStdin ||
        record.bootId !== (await readBootId(this.#files)) ||
        !/^(running|exited|stopped)$/.test(container.State)
      )
        continue;
      const { State } = await this.#containers.inspect(container.Id);
      const ranMs = State.Running ? uptime() * 1000 - record.uptimeMs : 0;
      this.#active.set(executionId, {
        grants: record,
        survivor: { id: container.Id, relayId: record.relayId },
      });
      this.#options.ports.hold(record.ports);
      survivors.push({ executionId, ranMs: Math.max(0, ranMs) });
    }
    await this.#sweeper.sweep();
    // Orphans' workspaces are removed next, so this waits out a default grace period.
    await succeedsWithin(this.#options.clock, ORPHAN_WAIT_MS_MAX, this.#sweeper.whenStopped());
    return survivors;
  }

  async run(given: EngineRun): Promise<Exit> {
    checkStdin(given);
    // A failed read of the standard input stops the task, which would otherwise wait for the rest.
    const failing = new AbortController();
    const run = given.task.Stdin
      ? { ...given, signal: AbortSignal.any([given.signal, failing.signal]) }
      : given;
    const { executionId } = run;
    const { clock, ports } = this.#options;
    const held = this.#active.get(executionId) ?? {};
    held.cores = demandOf(run.task).CPU;
    this.#active.set(executionId, held);
    const cleanup = new Cleanup();
    try {
      const egress = run.task.Network.Type === "HTTP" ? await openProxy(run, cleanup) : undefined;
      if (!held.grants) {
        const stopped = this.#sweeper.whenStopped((record) => contends(run, record));
        await abortable(stopped, run.signal);
        const { GPU } = demandOf(run.task);
        const gpus =
          GPU > 0 ? usableAmong(await this.#gpusFor(run.task), this.#daemon.require()) : [];
        // Nothing is awaited between looking at what is free and taking it.
        held.grants = this.#take(GPU, gpus, await this.#devices.candidatesFor(run.task));
        held.grants.devices = [
          ...held.grants.devices,
          ...(await this.#findDevices(run.task)),
          ...(await devicesOf(held.grants.gpus, this.#options.systemRoot)),
        ];
        held.grants.ports = await ports.open(run.task.Network.Ports);
      }
      const { id, relayId } =
        held.survivor ??
        (await this.#launch(run, held.grants, egress, cleanup, (error) => failing.abort(error)));
      if (held.grants.ports.length > 0) run.announce(endpointsOf(held.grants.ports));
      const watched = {
        id,
        relayId,
        isPodman: this.#daemon.current?.isPodman ?? false,
        devices: held.grants.devices,
        containers: this.#containers,
        clock,
        files: this.#files,
        needsMemoryGuard: this.#daemon.current?.limits.memory === false,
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
        // The run's result does not wait for the clean-up.
        void this.#sweeper.sweep();
        void this.#collector.recordUse(run.image?.id ?? paramsOf(run.task).Image);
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
    onStdinError: (error: unknown) => void,
  ): Promise<Launched> {
    const daemon = this.#daemon.require();
    const resultDirectories = resultsOf(run);
    const stdin = await openStdin(run, cleanup, onStdinError);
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
      bootId: await readBootId(this.#files),
      uptimeMs: uptime() * 1000,
      resultDirectories,
      ...(run.stdin && { hasStdin: true }),
    });
    const mountPoints = mountPointsIn(await this.#files.text("/proc/self/mountinfo"));
    const groupIds = await nvidiaGroupsOf(grants.gpus, this.#options.systemRoot);
    const hostName = await hostNameFor(run, { api: this.#api, daemon, files: this.#files });
    const context = { ...grants, ...hostName, daemon, relayId, mountPoints, labels, groupIds };
    try {
      const id = await this.#containers.create(containerSpecFor(run, context));
      if (stdin) cleanup.add(await this.#containers.feed(id, stdin, run.signal));
      run.signal.throwIfAborted();
      await run.withMountsLocked(() => this.#containers.start(id));
      return { id, relayId };
    } catch (error) {
      throw error instanceof DockerRefusal ? startFailure(error) : error;
    }
  }

  async #findDevices({ Devices = [] }: Task): Promise<HostDevice[]> {
    return Promise.all(
      Devices.map(async (path) => {
        const checked = await this.#devices.check(path);
        if ("reason" in checked)
          throw new RunError("DeviceLost", `The node ${checked.reason}`, "Check the device.");
        return checked;
      }),
    );
  }

  async #gpusFor(task: Task): Promise<HostGpu[]> {
    return (await gpusOf(this.#files)).filter((gpu) => matchesGpu(gpu, gpuFilterOf(task)));
  }

  /** Chooses GPUs and counted devices that no other container has. */
  #take(gpuCount: number, gpus: HostGpu[], candidates: Candidates[]): Grants {
    const others = [...this.#active.values()].flatMap(({ grants }) => grants ?? []);
    const takenGpus = others.flatMap((grants) => grants.gpus.map(({ index }) => index));
    const freeGpus = gpus.filter(({ index }) => !takenGpus.includes(index));
    const takenDevices = others.flatMap(({ devices }) => devices);
    return {
      ports: [],
      devices: takeDevices(candidates, takenDevices),
      gpus: takeGpus(gpuCount, freeGpus),
    };
  }
}

function paramsOf({ Engine }: Task): DockerParams {
  return Engine.Params as DockerParams;
}

/** Whether a stopping container may hold what the run needs: its job's files, or hardware. */
function contends({ job, task }: EngineRun, record: RunRecord): boolean {
  const { GPU, Custom } = demandOf(task);
  const holds = record.ports.length + record.devices.length + record.gpus.length > 0;
  const needs = Boolean(task.Network.Ports?.length || task.Devices?.length || GPU || Custom);
  return record.job?.id === job?.id || (holds && needs);
}

/** A file is streamed, so its size does not affect the agent's memory. */
async function openStdin(
  { stdin }: EngineRun,
  cleanup: Cleanup,
  onError: (error: unknown) => void,
): Promise<Uint8Array | Readable | undefined> {
  if (!stdin || stdin instanceof Uint8Array) return stdin;
  const { openStdinFile } = await import("../wasm/wasip1/stdin.ts");
  const file = createReadStream("", { fd: openStdinFile(stdin) });
  file.on("error", onError);
  cleanup.add({ close: () => void file.destroy() });
  return file;
}

function resultsOf({ results }: EngineRun): string[] {
  return results.map(({ hostPath }) => hostPath);
}
