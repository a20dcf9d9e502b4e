import { existsSync } from "node:fs";
import { chmod, mkdir, open, rm } from "node:fs/promises";
import { uptime } from "node:os";
import { messageOf } from "../../../core/model/errors.ts";
import type { Refusal } from "../../../core/model/execution.ts";
import { RunError } from "../../../core/model/failure.ts";
import { type DockerParams, demandOf, type Task } from "../../../core/model/task.ts";
import { Cleanup } from "../../../core/platform/cleanup.ts";
import { sha256 } from "../../../core/platform/ids.ts";
import type { Platform } from "../../../core/platform/platform.ts";
import type { Outbound } from "../../../core/remote/outbound.ts";
import type { AddressPolicy } from "../../egress/address-policy.ts";
import { serveProxy } from "../../egress/proxy.ts";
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
import { Containers, type Labels, type Listed } from "./containers.ts";
import { caveatsOf, type Daemon, DaemonWatch } from "./daemon.ts";
import { DevicePolicy, type Plugged } from "./device-policy.ts";
import { Helpers, PROXY_SOCKET_NAME } from "./helpers.ts";
import { Images } from "./images.ts";
import { watchContainer } from "./watch.ts";

const EXECUTION_LABEL = "dunlin.execution";
const NOTE_LABEL = "dunlin.note";

/** For so long, Docker is taken to be restarting: it is still advertised, and jobs wait for it. */
const OUTAGE_MS_MAX = 300_000;

export interface DockerSettings {
  /** The sockets at which Docker may be. None, if absent. */
  dockerSockets?: string[];
  /** Where `docker login` keeps its file. */
  dockerConfig?: string;
  allowedDevices?: string[];
}

export interface DockerEngineOptions extends Platform, DockerSettings {
  /** The agent's own, which tells its containers from any others. */
  directory: string;
  addresses: AddressPolicy;
  outbound?: Outbound;
  ports: PortPool;
  persevere: Persevere;
}

interface Launched {
  id: string;
  relayId: string | undefined;
}

/** What a task's container carries in a label, so that another process can take it over. */
interface Note extends Grants {
  relayId?: string;
  run: number;
  bootId: string | undefined;
  /** When it started, by the one clock that outlasts the agent and never jumps. */
  uptimeMs: number;
  resultDirectories: string[];
  /** It is then never taken over: its input ended with the agent, and may have been cut short. */
  hasStdin?: boolean;
}

/** Runs tasks in containers, which outlast the agent. */
export class DockerEngine implements Engine {
  readonly windsDown = true;
  readonly #options: DockerEngineOptions;
  readonly #daemon: DaemonWatch;
  readonly #containers: Containers;
  readonly #images: Images;
  readonly #helpers: Helpers;
  readonly #devices: DevicePolicy;
  readonly #files = new SystemFiles();
  /** The executions whose containers are wanted, each with what it holds of the node. */
  readonly #active = new Map<string, { grants?: Grants; survivor?: Launched }>();
  /** The containers whose results are the agent's own by now. */
  readonly #collected = new Set<string>();
  #seenAtMs = Number.NEGATIVE_INFINITY;
  #sweeping = Promise.resolve();
  /** Containers may be left that could not be removed. */
  #owesSweep = false;

  constructor(options: DockerEngineOptions) {
    const api = new DockerApi(options.dockerSockets ?? []);
    this.#options = options;
    this.#daemon = new DaemonWatch(api, options.logger);
    this.#containers = new Containers(api, sha256(options.directory).slice(0, 16));
    this.#images = new Images({ ...options, api, configDirectory: options.dockerConfig });
    this.#helpers = new Helpers(api, this.#containers);
    this.#devices = new DevicePolicy(options.allowedDevices ?? []);
  }

  async isUsable(): Promise<boolean> {
    const isUp = (await this.#daemon.refresh()) !== undefined;
    const nowMs = this.#options.clock.monotonicMs();
    if (isUp) this.#seenAtMs = nowMs;
    if (isUp && this.#owesSweep) void this.#sweep();
    return nowMs - this.#seenAtMs <= OUTAGE_MS_MAX;
  }

  get caveats(): string[] {
    return this.#daemon.current ? caveatsOf(this.#daemon.current) : [];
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
    return this.#images.survey(imageOf(task), this.#requireDaemon().architecture, signal);
  }

  async prepare(task: Task, preparation: Preparation): Promise<void> {
    await this.#images.ensure(
      task.Engine.Params as DockerParams,
      this.#requireDaemon().architecture,
      preparation,
    );
  }

  async recover(runs: RunRef[]): Promise<Survivor[]> {
    this.#owesSweep = true;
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
        !/^(running|exited)$/.test(container.State)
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
    await this.#sweep();
    return survivors;
  }

  async run(run: EngineRun): Promise<Exit> {
    checkStdin(run);
    const { executionId } = run;
    const { clock, ports } = this.#options;
    const held = this.#active.get(executionId) ?? {};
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
      return await watchContainer(run, watched).finally(async () => {
        if (run.signal.reason === SUSPENDED) return;
        await this.#collect(
          executionId,
          run.results.map(({ hostPath }) => hostPath),
        );
        this.#collected.add(id);
      });
    } finally {
      await cleanup.close();
      if (run.signal.reason !== SUSPENDED) {
        ports.release(held.grants?.ports ?? []);
        this.#active.delete(executionId);
        // The result need not wait for this.
        void this.#sweep();
      }
    }
  }

  close(): Promise<void> {
    return this.#sweeping;
  }

  async #launch(
    run: EngineRun,
    grants: Grants,
    egress: string | undefined,
    cleanup: Cleanup,
  ): Promise<Launched> {
    const daemon = this.#requireDaemon();
    const labels: Labels = { [EXECUTION_LABEL]: run.executionId };
    const resultDirectories = run.results.map(({ hostPath }) => hostPath);
    const note: Omit<Note, "uptimeMs"> = {
      ...grants,
      run: run.number,
      bootId: await this.#bootId(),
      resultDirectories,
      ...(run.stdin && { hasStdin: true }),
    };
    for (const caveat of caveatsOf(daemon)) run.notify(caveat);
    // The image may run as any user. The data directory keeps the node's own users out.
    for (const directory of resultDirectories) await chmod(directory, 0o777);

    const relayId = egress && (await this.#helpers.startRelay(egress, daemon, labels));
    const surroundings = {
      ...grants,
      daemon,
      relayId,
      mountPoints: mountPointsIn(await this.#files.text("/proc/self/mountinfo")),
      labels: {
        ...labels,
        [NOTE_LABEL]: JSON.stringify({ ...note, relayId, uptimeMs: uptime() * 1000 }),
      },
    };
    try {
      const id = await this.#containers.create(containerSpecFor(run, surroundings));
      if (run.stdin) cleanup.add(await this.#containers.feed(id, run.stdin, run.signal));
      run.signal.throwIfAborted();
      await run.whileMountsHold(() => this.#containers.start(id));
      return { id, relayId };
    } catch (error) {
      throw error instanceof DockerRefusal ? explainRefusal(error) : error;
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

  async #collect(executionId: string, directories: string[]): Promise<void> {
    const daemon = this.#daemon.current;
    if (directories.length === 0 || process.getuid?.() === 0 || !daemon) return;
    await this.#helpers.handOver(directories, daemon, { [EXECUTION_LABEL]: executionId });
  }

  /** Removes every container of this agent that no run wants. */
  #sweep(): Promise<void> {
    const tryLater = (error: unknown): void => {
      this.#owesSweep = true;
      this.#options.logger.warn({ error: messageOf(error) }, "Could not remove a container yet");
    };
    this.#owesSweep = true;
    this.#sweeping = this.#sweeping
      .then(async () => {
        if (!this.#owesSweep) return;
        this.#owesSweep = false;
        const all = await this.#containers.list();
        // Podman keeps a relay for as long as a task's container uses its network.
        all.sort((a, b) => Number(!noteOf(a)) - Number(!noteOf(b)));
        for (const container of all)
          if (!this.#active.has(executionOf(container)))
            await this.#remove(container).catch(tryLater);
      })
      .catch(tryLater);
    return this.#sweeping;
  }

  async #remove(container: Listed): Promise<void> {
    const directories =
      noteOf(container)?.resultDirectories.filter((path) => existsSync(path)) ?? [];
    try {
      if (this.#collected.delete(container.Id) || directories.length === 0) return;
      await this.#containers.stop(container.Id, 0);
      await this.#collect(executionOf(container), directories);
    } finally {
      await this.#containers.remove(container.Id);
    }
  }

  #bootId(): Promise<string | undefined> {
    return this.#files.text("/proc/sys/kernel/random/boot_id");
  }

  #requireDaemon(): Daemon {
    if (this.#daemon.current) return this.#daemon.current;
    throw new RunError("NodeError", "Docker no longer answers on the node", "See Docker's log.");
  }
}

/** Serves the run's proxy, and gives the directory that its socket is in. */
async function openProxy({ workspace, gate }: EngineRun, cleanup: Cleanup): Promise<string> {
  const directory = workspace.pathOf("egress");
  await mkdir(directory, { recursive: true });
  // By descriptor, since a socket's path has room for only about a hundred bytes.
  const path = `/proc/self/fd/${cleanup.add(await open(directory)).fd}/${PROXY_SOCKET_NAME}`;
  await rm(path, { force: true });
  cleanup.add(await serveProxy(path, gate));
  return directory;
}

function explainRefusal(refusal: DockerRefusal): RunError {
  const { said } = refusal;
  if (/address already in use|port is already allocated/.test(said))
    return new RunError(
      "PortInUse",
      `A port is in use on the node: ${said}`,
      "Stop what listens there.",
    );
  const isTasksOwn =
    /exec:|executable file|no command|chdir to cwd|unable to find user|not a directory|create mountpoint|cannot be mounted|read-only file system/i.test(
      said,
    );
  if (!isTasksOwn) return refusal;
  const hint = "Check Entrypoint, Parameters, WorkingDirectory and the mounts against the image.";
  return new RunError("InvalidImage", `The container can't be started: ${said}`, hint);
}

function imageOf({ Engine }: Task): string {
  return (Engine.Params as DockerParams).Image;
}

function executionOf({ Labels }: Listed): string {
  return Labels[EXECUTION_LABEL] ?? "";
}

function noteOf({ Labels }: Listed): Note | undefined {
  const text = Labels[NOTE_LABEL];
  return text === undefined ? undefined : (JSON.parse(text) as Note);
}
