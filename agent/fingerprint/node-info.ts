import { statfs } from "node:fs/promises";
import { MiB } from "../../core/base/units.ts";
import { FIELD_FEATURES } from "../../core/model/field-features.ts";
import type { Devices, NodeInfo } from "../../core/model/node.ts";
import { HEALTH_REPORTS, UPDATE_WINDOWS } from "../../core/model/rollout.ts";
import type { Labels } from "../../core/model/selectors.ts";
import { TUNNELS } from "../../core/model/tunnel.ts";
import { VERSION } from "../../core/platform/package.ts";
import { currentRuntime, OWN_PLATFORM, type RuntimeName } from "../../core/platform/runtime.ts";
import { STATE_QUERIES } from "../../core/protocol/messages.ts";
import { DISK_FREE_BYTES_MIN, freeBytesAt } from "../disk/free-space.ts";
import { readSerial } from "./board.ts";
import { readCgroupLimits } from "./cgroup.ts";
import { type CustomResources, countResources } from "./custom-resources.ts";
import { readDevices } from "./devices.ts";
import { readHardware } from "./hardware.ts";
import type { SystemFiles } from "./system-files.ts";

/** The rest is left to the system and to the agent itself. */
const RATIO_FOR_JOBS = 0.8;

/** Each execution is a process, however little it asks for. */
const EXECUTIONS_MAX = 64;

/** The memory that a runner shares with no other process, before it holds a guest. */
const RUNNER_BYTES: Record<RuntimeName, number> = { node: 9 * MiB, bun: 8 * MiB, deno: 16 * MiB };

/** Go's names, which Bacalhau's job files select on. */
const ARCHITECTURES: Record<string, string> = { x64: "amd64", ia32: "386" };
const SYSTEMS: Record<string, string> = { win32: "windows" };

/** The operator's limits on what jobs may use. They replace the default ratio of the hardware. */
export interface CapacityCaps {
  cpu?: number;
  memoryBytes?: number;
  diskBytes?: number;
  gpus?: number;
  resources?: CustomResources;
  jobMax?: NodeInfo["jobMax"];
  executionsMax?: number;
  /** The least that a batch or service task must ask for. */
  cpuMin?: number;
  memoryBytesMin?: number;
}

/** The facts that come from the agent's settings and capabilities, and not from the hardware. */
export type Offer = Omit<
  NodeInfo,
  "version" | "hardware" | "devices" | "capacity" | "executionsMax"
>;

/** Measures the fixed facts once, and returns a function that reads the others again. */
export async function fingerprint(
  files: SystemFiles,
  directory: string,
  readOffer: () => Promise<Offer>,
  caps: CapacityCaps,
): Promise<() => Promise<NodeInfo>> {
  const [hardware, serial, { bavail, bsize }] = await Promise.all([
    readHardware(files, directory),
    readSerial(files),
    statfs(directory),
  ]);
  let available = bavail * bsize;
  return async () => {
    const [offer, devices, cgroup, freeBytes] = await Promise.all([
      readOffer(),
      readDevices(files),
      readCgroupLimits(files),
      freeBytesAt(directory),
    ]);
    // The disk may have been full at start-up. Only a doubling counts, since each change reconnects.
    if (Number.isFinite(freeBytes) && freeBytes >= Math.max(2 * available, DISK_FREE_BYTES_MIN))
      available = freeBytes;
    const cores = Math.min(hardware.cores, cgroup.cores);
    return {
      ...offer,
      version: VERSION,
      features: [
        HEALTH_REPORTS,
        STATE_QUERIES,
        TUNNELS,
        UPDATE_WINDOWS,
        ...Object.values(FIELD_FEATURES),
      ],
      platform: OWN_PLATFORM,
      labels: { ...labelsOf(hardware.cores, devices), ...offer.labels },
      hardware,
      devices: { ...devices, serial },
      capacity: {
        CPU: caps.cpu ?? Math.round(cores * RATIO_FOR_JOBS * 1000) / 1000,
        Memory:
          caps.memoryBytes ??
          Math.floor(Math.min(hardware.memoryBytes, cgroup.memoryBytes) * RATIO_FOR_JOBS),
        Disk: caps.diskBytes ?? Math.floor(available * RATIO_FOR_JOBS),
        GPU: Math.min(devices.gpus.length, caps.gpus ?? devices.gpus.length),
        ...(caps.resources?.size && { Custom: await countResources(caps.resources) }),
      },
      ...(caps.jobMax && { jobMax: caps.jobMax }),
      executionsMax: caps.executionsMax ?? EXECUTIONS_MAX,
      runnerBytes: RUNNER_BYTES[currentRuntime.name],
      minimum:
        caps.cpuMin || caps.memoryBytesMin
          ? { CPU: caps.cpuMin ?? 0, Memory: caps.memoryBytesMin ?? 0 }
          : undefined,
    };
  };
}

/** Absent hardware gets no label, so that `Cameras` and `!Cameras` work as selectors. */
function labelsOf(cores: number, { board, gpus, cameras, serialPorts }: Devices): Labels {
  const labels = {
    Architecture: ARCHITECTURES[process.arch] ?? process.arch,
    "Operating-System": SYSTEMS[process.platform] ?? process.platform,
    Runtime: currentRuntime.name,
    Cores: cores,
    Board: board
      .toLowerCase()
      .replace(/ rev .*$/, "")
      .match(/[a-z0-9.]+/g)
      ?.join("-"),
    GPU: gpus[0]?.split(" ")[0]?.toLowerCase(),
    Cameras: cameras.length,
    "Serial-Ports": serialPorts.length,
  };
  return Object.fromEntries(
    Object.entries(labels).flatMap(([key, value]) => (value ? [[key, String(value)]] : [])),
  );
}
