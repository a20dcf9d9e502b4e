import { MiB, parseBytes } from "../../../core/base/units.ts";
import { graceMsOf } from "../../../core/model/grace-period.ts";
import type { Network } from "../../../core/model/net/network.ts";
import { type DockerParams, demandOf } from "../../../core/model/task/task.ts";
import type { HostGpu } from "../../fingerprint/gpus.ts";
import type { HostDevice } from "../../fingerprint/host-device.ts";
import type { EngineRun } from "../engine.ts";
import { type OpenPort, portVariables } from "../ports.ts";
import { bindsFor } from "./binds.ts";
import type { ContainerSpec, Labels } from "./containers.ts";
import type { Daemon } from "./daemon.ts";
import { resourceVariables } from "./device-policy.ts";
import { nvidiaSettingsFor } from "./gpus.ts";
import { PROXY_URL } from "./helpers.ts";
import type { HostName } from "./host-name.ts";

/** The limit counts threads too. */
const PROCESSES_MAX = 1024;

/** Docker's default size of /dev/shm. */
const SHM_DEFAULT_BYTES_MIN = 64 * MiB;

/** The smallest CPU limit that Docker accepts. */
const CPU_MIN = 0.01;

/** CPU shares follow the reservation. The default `250m` gets Docker's default of 1,024. */
const CPU_SHARES = { perCore: 4096, max: 262_144 };

/**
 * Docker truncates a full log. It adds 26 bytes to each line, so it needs this much for the 22
 * million empty lines at which a task reaches its own output limit.
 */
const LOG_SIZE_MAX = "640m";

/** For a rotated log, Docker only has to hold what the agent has not read yet. */
const ROTATED_LOG = { "max-size": "16m", "max-file": "3" };

const PROXY_VARIABLES = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"];

/** The node's ports and hardware that a container has been given. */
export interface Grants {
  ports: OpenPort[];
  devices: HostDevice[];
  gpus: HostGpu[];
}

export interface ContainerContext extends Grants, HostName {
  /** The groups that the container needs beside those of its devices. */
  groupIds: number[];
  daemon: Daemon;
  labels: Labels;
  mountPoints: string[];
  /** In HTTP mode, the relay container whose network this one joins. */
  relayId?: string;
}

export function containerSpecFor(
  { task, env, mounts, stdin, rotation, image, job }: EngineRun,
  context: ContainerContext,
): ContainerSpec {
  const { daemon, mountPoints, relayId, ports, devices, gpus, groupIds, hostsFile } = context;
  const params = task.Engine.Params as DockerParams;
  const { CPU, Memory } = demandOf(task);
  const { limits } = daemon;
  const networkMode = relayId ? `container:${relayId}` : MODES[task.Network.Type];
  const published = networkMode === "bridge" ? ports : [];
  const nvidia = nvidiaSettingsFor(gpus, daemon);
  const variables = {
    ...env,
    ...Object.fromEntries(params.EnvironmentVariables.map((pair) => pair.split(/=(.*)/s))),
    ...portVariables(ports),
    ...resourceVariables(devices),
    ...(relayId && Object.fromEntries(PROXY_VARIABLES.map((name) => [name, PROXY_URL]))),
    NVIDIA_VISIBLE_DEVICES: nvidia.visibleDevices,
  };

  return {
    // The image is named by its ID, because another job may move the tag at any time.
    Image: image?.id ?? params.Image,
    // Docker uses this when it stops the container itself, as at the device's shutdown.
    StopTimeout: Math.ceil((job?.graceMs ?? graceMsOf()) / 1000),
    Entrypoint: params.Entrypoint.length > 0 ? params.Entrypoint : undefined,
    Cmd: params.Parameters.length > 0 ? params.Parameters : undefined,
    WorkingDir: params.WorkingDirectory,
    Env: Object.entries(variables).map(([name, value]) => `${name}=${value}`),
    Labels: context.labels,
    ...(stdin && { OpenStdin: true, AttachStdin: true, StdinOnce: true }),
    ExposedPorts: Object.fromEntries(published.map((port) => [containerPortOf(port), {}])),
    HostConfig: {
      Mounts: bindsFor(hostsFile ? [...mounts, hostsFile] : mounts, mountPoints),
      NetworkMode: networkMode,
      PortBindings: Object.fromEntries(
        published.map((port) => [
          containerPortOf(port),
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
      // The memory cgroup counts only the bytes written to /dev/shm, so a large size is free.
      ShmSize: params.ShmSize
        ? Math.floor(parseBytes(params.ShmSize))
        : Math.max(SHM_DEFAULT_BYTES_MIN, Math.floor(Memory / 2)),
      ExtraHosts: context.extraHosts,
      Devices: devices.map(({ realPath, path, guestPath = path }) => mapped(realPath, guestPath)),
      // These groups let an image's non-root user open the devices.
      GroupAdd: [...new Set([...devices.map(({ groupId }) => groupId), ...groupIds])].map(String),
      ...nvidia.hostConfig,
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

function containerPortOf({ Static, Target = Static }: OpenPort): string {
  return `${Target}/tcp`;
}

function mapped(PathOnHost: string, PathInContainer: string): object {
  return { PathOnHost, PathInContainer, CgroupPermissions: "rw" };
}
