import { stat, statfs } from "node:fs/promises";
import { cpu } from "systeminformation/cpu";
import { fsSize } from "systeminformation/fs-size";
import { mem } from "systeminformation/mem";
import { osInfo } from "systeminformation/os-info";
import type { NodeInfo } from "../../core/model/node.ts";
import type { Resources } from "../../core/model/resources.ts";
import { contains } from "../../core/platform/files.ts";
import { VERSION } from "../../core/platform/package.ts";
import { currentRuntime } from "../../core/platform/runtime.ts";

/** The rest is left to the system and to the agent itself. */
const SHARE_FOR_JOBS = 0.8;

/** Each execution is a process, however little it asks for. */
const EXECUTIONS_MAX = 64;

/** Go's names, which Bacalhau's job files select on. */
const ARCHITECTURES: Record<string, string> = { x64: "amd64", ia32: "386" };
const SYSTEMS: Record<string, string> = { win32: "windows" };

/** The owner's word on what jobs may use, in place of a share of the hardware. */
export interface CapacityCaps {
  cpu?: number;
  memoryBytes?: number;
  diskBytes?: number;
}

type Offer = Pick<NodeInfo, "labels" | "engines" | "sources" | "publishers" | "allowedPaths">;

export async function describeNode(
  options: Offer & CapacityCaps & { directory: string },
): Promise<NodeInfo> {
  const [processor, memory, system, disk] = await Promise.all([
    cpu(),
    mem(),
    osInfo(),
    diskAt(options.directory),
  ]);
  const { labels, engines, sources, publishers, allowedPaths } = options;
  const capacity: Resources = {
    CPU: options.cpu ?? Math.round(processor.cores * SHARE_FOR_JOBS * 1000) / 1000,
    Memory: options.memoryBytes ?? Math.floor(memory.total * SHARE_FOR_JOBS),
    Disk: options.diskBytes ?? Math.floor(disk.available * SHARE_FOR_JOBS),
    GPU: 0,
  };
  return {
    version: VERSION,
    labels: {
      Architecture: ARCHITECTURES[process.arch] ?? process.arch,
      "Operating-System": SYSTEMS[process.platform] ?? process.platform,
      Runtime: currentRuntime.name,
      ...labels,
    },
    hardware: {
      cpu: `${processor.manufacturer} ${processor.brand}`.trim().slice(0, 256),
      cores: processor.cores,
      memoryBytes: memory.total,
      diskBytes: disk.size,
      os: `${system.distro} ${system.release}`.trim().slice(0, 256),
    },
    capacity,
    executionsMax: EXECUTIONS_MAX,
    engines,
    sources,
    publishers,
    allowedPaths,
  };
}

/** The file system that holds the directory. */
async function diskAt(directory: string): Promise<{ size: number; available: number }> {
  const listed = (await fsSize()).filter(({ mount }) => contains(mount, directory));
  const [nearest] = listed.sort((a, b) => b.mount.length - a.mount.length);
  if (nearest && (await stat(nearest.mount)).dev === (await stat(directory)).dev) return nearest;
  // systeminformation leaves some out, such as tmpfs.
  const { blocks, bavail, bsize } = await statfs(directory);
  return { size: blocks * bsize, available: bavail * bsize };
}
