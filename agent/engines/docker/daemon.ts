import { codeOf, messageOf } from "../../../core/base/errors.ts";
import { RunError } from "../../../core/base/failure.ts";
import type { Logger } from "../../../core/platform/logger.ts";
import { type DaemonIdentity, type DockerApi, dockerFault } from "./api.ts";

const PROBE_MS_MAX = 10_000;

/** A Docker daemon's identity, and the limits that it can enforce on this host. */
export interface Daemon extends DaemonIdentity {
  cores: number;
  /** The directory of its images, which may be on another disk than the agent's files. */
  dataRoot?: string;
  /** If true, root in a container is the agent's own user. */
  isRootless: boolean;
  limits: { memory: boolean; swap: boolean; cpu: boolean; processes: boolean };
}

export type LimitSupport = Pick<Daemon, "limits" | "isRootless">;

interface Info {
  OSType: string;
  NCPU: number;
  DockerRootDir?: string;
  MemoryLimit?: boolean;
  SwapLimit?: boolean;
  CpuCfsQuota?: boolean;
  PidsLimit?: boolean;
  SecurityOptions?: string[] | null;
  /** Podman 4.3 reports rootless mode only in this field. */
  Rootless?: boolean;
}

/** Checks at each heartbeat whether Docker answers. Only a change is logged. */
export class DaemonWatch {
  current: Daemon | undefined;
  readonly #api: DockerApi;
  readonly #logger: Logger;
  #lastProblem = "";

  constructor(api: DockerApi, logger: Logger) {
    this.#api = api;
    this.#logger = logger;
  }

  require(): Daemon {
    if (this.current) return this.current;
    throw dockerFault("Docker no longer answers on the node");
  }

  async refresh(): Promise<Daemon | undefined> {
    const { socketPath } = this.#api;
    try {
      const signal = AbortSignal.timeout(PROBE_MS_MAX);
      if (socketPath === undefined) this.current = undefined;
      else if (this.current)
        await this.#api.stream("GET", "/_ping", { signal }).then((reply) => reply.resume());
      else {
        this.current = await describeDaemon(this.#api, signal);
        for (const caveat of caveatsOf(this.current)) this.#logger.warn({}, caveat);
      }
      this.#lastProblem = "";
    } catch (error) {
      this.current = undefined;
      const problem = messageOf(error);
      const isDenied = error instanceof RunError && codeOf(error.cause) === "EACCES";
      const hint = isDenied ? "Add the agent's user to the group docker." : undefined;
      if (problem !== this.#lastProblem)
        this.#logger.warn({ socketPath, problem, hint }, "Docker can't be used");
      this.#lastProblem = problem;
    }
    return this.current;
  }
}

export async function describeDaemon(api: DockerApi, signal: AbortSignal): Promise<Daemon> {
  const identity = await api.negotiate(signal);
  const info = await api.json<Info>("GET", "/info", { signal });
  if (info.OSType !== "linux") throw new Error(`it runs ${info.OSType} containers`);
  return {
    ...identity,
    cores: info.NCPU,
    dataRoot: info.DockerRootDir,
    isRootless: info.Rootless ?? info.SecurityOptions?.includes("name=rootless") ?? false,
    limits: {
      memory: info.MemoryLimit === true,
      swap: info.SwapLimit === true,
      // Podman enforces CPU quotas, but does not report that it can.
      cpu: info.CpuCfsQuota === true || (identity.isPodman && info.MemoryLimit === true),
      processes: info.PidsLimit === true,
    },
  };
}

export function caveatsOf(daemon: Daemon): string[] {
  return missingLimitsOf(daemon).map(
    ({ limit, fix }) => `This node can't limit a container's ${limit}. ${fix}`,
  );
}

/** Each limit that this host can't enforce, with its fix. */
export function missingLimitsOf(support: LimitSupport): { limit: string; fix: string }[] {
  const { limits, isRootless } = support;
  const delegate = (controller: string): string =>
    `Delegate the ${controller} cgroup to the agent's user: Delegate=cpu memory pids in a drop-in for user@.service.`;
  const fixes = {
    memory: isRootless
      ? delegate("memory")
      : "Add cgroup_enable=memory cgroup_memory=1 to the kernel's command line (on a Raspberry Pi, /boot/firmware/cmdline.txt), and reboot.",
    cpu: isRootless ? delegate("cpu") : "Use a kernel with CONFIG_CFS_BANDWIDTH.",
    processes: isRootless ? delegate("pids") : "Use a kernel with CONFIG_CGROUP_PIDS.",
  };
  return (["memory", "cpu", "processes"] as const)
    .filter((limit) => !limits[limit])
    .map((limit) => ({ limit: limit === "cpu" ? "CPU" : limit, fix: fixes[limit] }));
}
