import { join } from "node:path";
import { RunError } from "../../../core/base/failure.ts";
import { plural } from "../../../core/base/messages.ts";
import type { HostGpu } from "../../fingerprint/gpus.ts";
import { findDevice, type HostDevice } from "../../fingerprint/host-device.ts";
import type { Daemon } from "./daemon.ts";

/** Before this version, Podman's Docker API silently ignores a request for a CDI device. */
const PODMAN_WITH_CDI = { major: 5, minor: 4 };

/** NVIDIA's toolkit passes these. On a Jetson and some distributions, they need a group. */
const NVIDIA_DEVICES = ["/dev/nvidiactl", "/dev/nvmap", "/dev/nvhost-gpu", "/dev/nvgpu/igpu0/ctrl"];
const JETSON_RENDER_NODE = "/dev/dri/renderD128";

const isNvidia = ({ name }: HostGpu): boolean => name.startsWith("NVIDIA");
const isJetson = ({ name }: HostGpu): boolean => name.includes("tegra");

/** The GPUs that the daemon can give to a container. */
export function usableAmong(gpus: HostGpu[], { isPodman, version = "" }: Daemon): HostGpu[] {
  const [major = 0, minor = 0] = version.split(".").map((part) => Number.parseInt(part, 10));
  const isRecent = (major - PODMAN_WITH_CDI.major || minor - PODMAN_WITH_CDI.minor) >= 0;
  return !isPodman || isRecent ? gpus : gpus.filter((gpu) => !isNvidia(gpu));
}

/** Why the daemon can't give a task `count` GPUs, worded to follow the node's name. */
export function whyUnusable(count: number, gpus: HostGpu[], daemon: Daemon): string | undefined {
  if (usableAmong(gpus, daemon).length >= Math.min(count, gpus.length)) return undefined;
  const { major, minor } = PODMAN_WITH_CDI;
  return `has Podman ${daemon.version}, which can't give a task an NVIDIA GPU (it needs Podman ${major}.${minor} or later, or Docker)`;
}

/** @throws if fewer than `count` GPUs are free. */
export function takeGpus(count: number, free: HostGpu[]): HostGpu[] {
  if (free.length >= count) return free.slice(0, count);
  throw new RunError(
    "DeviceLost",
    `The task needs ${plural(count, "GPU")}, and the node has ${free.length} free that it can use`,
    "Check the GPU's driver on the node.",
  );
}

/** The device files that the agent passes for these GPUs. `root` is where /dev is. */
export function devicesOf(gpus: HostGpu[], root = "/"): Promise<HostDevice[]> {
  return Promise.all(
    [...new Set(gpus.flatMap(({ paths }) => paths))].map(async (path) => {
      const found = await findDevice(join(root, path));
      if (found) return { ...found, guestPath: path };
      const message = `The node has no device at ${path}, which its GPU needs`;
      throw new RunError("DeviceLost", message, "Check the GPU's driver on the node.");
    }),
  );
}

/** The groups that may open the device files which NVIDIA's toolkit passes. */
export async function nvidiaGroupsOf(gpus: HostGpu[], root = "/"): Promise<number[]> {
  const paths = gpus
    .filter(isNvidia)
    .flatMap((gpu) => [
      ...NVIDIA_DEVICES,
      isJetson(gpu) ? JETSON_RENDER_NODE : `/dev/nvidia${gpu.index}`,
    ]);
  const found = await Promise.all(paths.map((path) => findDevice(join(root, path))));
  // Device files of root's group are open to everyone, so group 0 is left out.
  return found.flatMap((device) => device?.groupId || []);
}

/** The container settings that request the NVIDIA GPUs among `gpus`. */
export function nvidiaSettingsFor(
  gpus: HostGpu[],
  { isPodman }: Daemon,
): { visibleDevices: string; hostConfig: object } {
  const nvidia = gpus.filter(isNvidia);
  const ids = nvidia.map(({ index }) => String(index));
  // Where NVIDIA's runtime is the default, an image could otherwise claim every GPU.
  if (ids.length === 0) return { visibleDevices: "void", hostConfig: {} };
  // Podman ignores `Runtime` and the driver `nvidia`. With CDI, NVIDIA's hook must be off.
  if (isPodman) {
    const DeviceIDs = ids.map((id) => `nvidia.com/gpu=${id}`);
    return {
      visibleDevices: "void",
      hostConfig: { DeviceRequests: [{ Driver: "cdi", DeviceIDs }] },
    };
  }
  const request = { Driver: "nvidia", DeviceIDs: ids, Capabilities: [["gpu"]] };
  return {
    visibleDevices: ids.join(","),
    hostConfig: nvidia.some(isJetson) ? { Runtime: "nvidia" } : { DeviceRequests: [request] },
  };
}
