import type { Network } from "../../../core/model/network.ts";
import { type DockerParams, demandOf } from "../../../core/model/task.ts";
import type { Gpu } from "../../fingerprint/devices.ts";
import type { EngineRun } from "../engine.ts";
import { type OpenPort, portVariables } from "../ports.ts";
import { bindsFor } from "./binds.ts";
import type { ContainerSpec, Labels } from "./containers.ts";
import type { Daemon } from "./daemon.ts";
import type { Plugged } from "./device-policy.ts";
import { PROXY_URL } from "./helpers.ts";

/** Threads count too. */
const PROCESSES_MAX = 1024;

/** The least that Docker takes. */
const CPU_MIN = 0.01;

/** A container's weight follows its reservation. The default `250m` gets Docker's usual 1,024. */
const CPU_SHARES = { perCore: 4096, max: 262_144 };

/**
 * Docker starts a full log anew. It adds 26 bytes to each line, so it takes this much to hold the
 * 22 million empty ones at which a task reaches its own limit.
 */
const LOG_SIZE_MAX = "640m";

/** For a rotated log, Docker only has to hold what the agent has not read yet. */
const ROTATED_LOG = { "max-size": "16m", "max-file": "3" };

/** What of the node a container has been given. */
export interface Grants {
  ports: OpenPort[];
  devices: Plugged[];
  gpus: Gpu[];
}

export interface Surroundings extends Grants {
  daemon: Daemon;
  labels: Labels;
  mountPoints: string[];
  /** The container whose network it joins, in HTTP mode. */
  relayId?: string;
}

export function containerSpecFor(
  {
    task,
    env,
    mounts,
    stdin,
    rotation,
  }: Pick<EngineRun, "task" | "env" | "mounts" | "stdin" | "rotation">,
  { daemon, labels, mountPoints, relayId, ports, devices, gpus }: Surroundings,
): ContainerSpec {
  const params = task.Engine.Params as DockerParams;
  const { CPU, Memory } = demandOf(task);
  const { limits } = daemon;
  const networkMode = relayId ? `container:${relayId}` : MODES[task.Network.Type];
  const published = networkMode === "bridge" ? ports : [];
  const nvidia = gpus.filter(({ name }) => name.startsWith("NVIDIA"));
  const variables = {
    ...env,
    ...Object.fromEntries(params.EnvironmentVariables.map((pair) => pair.split(/=(.*)/s))),
    ...portVariables(ports),
    ...(relayId && proxyVariables()),
    // Where NVIDIA's runtime is the default, an image could otherwise help itself to every GPU.
    NVIDIA_VISIBLE_DEVICES: nvidia.map(({ index }) => index).join(",") || "void",
  };
  const gpuPaths = [...new Set(gpus.flatMap(({ paths }) => paths))];
  const isJetson = nvidia.some(({ name }) => name.includes("tegra"));

  return {
    Image: params.Image,
    Entrypoint: params.Entrypoint.length > 0 ? params.Entrypoint : undefined,
    Cmd: params.Parameters.length > 0 ? params.Parameters : undefined,
    WorkingDir: params.WorkingDirectory,
    Env: Object.entries(variables).map(([name, value]) => `${name}=${value}`),
    Labels: labels,
    ...(stdin && { OpenStdin: true, AttachStdin: true, StdinOnce: true }),
    ExposedPorts: Object.fromEntries(published.map((port) => [insideOf(port), {}])),
    HostConfig: {
      Mounts: bindsFor(mounts, mountPoints),
      NetworkMode: networkMode,
      PortBindings: Object.fromEntries(
        published.map((port) => [
          insideOf(port),
          [{ HostIp: port.HostNetwork ?? "", HostPort: String(port.Static) }],
        ]),
      ),
      SecurityOpt: ["no-new-privileges"],
      // With NET_RAW, a container on the host's network could read API tokens off loopback, or forge a local call.
      CapDrop: ["MKNOD", "NET_RAW"],
      ...(limits.cpu && {
        NanoCpus: Math.round(Math.min(Math.max(CPU, CPU_MIN), daemon.cores) * 1e9),
        CpuShares: Math.round(
          Math.min(Math.max(CPU, CPU_MIN) * CPU_SHARES.perCore, CPU_SHARES.max),
        ),
      }),
      ...(limits.memory && { Memory }),
      ...(limits.memory && limits.swap && { MemorySwap: Memory }),
      ...(limits.processes && { PidsLimit: PROCESSES_MAX }),
      Devices: [
        ...devices.map(({ realPath, path }) => mapped(realPath, path)),
        ...gpuPaths.map((path) => mapped(path, path)),
      ],
      // So that an image's own user can open them.
      GroupAdd: [...new Set(devices.map(({ groupId }) => String(groupId)))],
      ...(isJetson && { Runtime: "nvidia" }),
      ...(nvidia.length > 0 &&
        !isJetson && {
          DeviceRequests: [
            {
              Driver: "nvidia",
              DeviceIDs: nvidia.map(({ index }) => String(index)),
              Capabilities: [["gpu"]],
            },
          ],
        }),
      // Unlike json-file, `local` keeps bytes that are not UTF-8.
      LogConfig: daemon.isPodman
        ? { Type: "k8s-file", ...(rotation && { Config: { "max-size": "48m" } }) }
        : {
            Type: "local",
            Config: {
              ...(rotation ? ROTATED_LOG : { "max-size": LOG_SIZE_MAX, "max-file": "1" }),
              compress: "false",
            },
          },
    },
  };
}

const MODES: Record<Network["Type"], string> = {
  None: "none",
  Default: "none",
  HTTP: "none",
  Bridge: "bridge",
  Full: "host",
  Host: "host",
};

function proxyVariables(): Record<string, string> {
  const names = ["http_proxy", "https_proxy"].flatMap((name) => [name, name.toUpperCase()]);
  return Object.fromEntries(names.map((name) => [name, PROXY_URL]));
}

function insideOf({ Static, Target = Static }: OpenPort): string {
  return `${Target}/tcp`;
}

function mapped(PathOnHost: string, PathInContainer: string): object {
  return { PathOnHost, PathInContainer, CgroupPermissions: "rw" };
}
