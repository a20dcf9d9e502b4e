import type { SystemFiles } from "./system-files.ts";

/** `Infinity` where there is none. */
export interface CgroupLimits {
  cores: number;
  memoryBytes: number;
}

const MOUNT = "/sys/fs/cgroup";
const NONE = Number.POSITIVE_INFINITY;

/** What a container or a systemd unit allows this process: the least of its group and those above. */
export async function readCgroupLimits(files: SystemFiles): Promise<CgroupLimits> {
  const limits = { cores: NONE, memoryBytes: NONE };
  for (const line of (await files.text("/proc/self/cgroup"))?.split("\n") ?? []) {
    const [, controllers = "", group = ""] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
    const names = group.split("/").filter((name) => name !== "" && name !== "..");
    for (let depth = 0; depth <= names.length; depth++) {
      // Version 2 names no controllers, and has one tree. Version 1 has a tree for each.
      const directory = [MOUNT, controllers, ...names.slice(0, depth)].join("/");
      limits.cores = Math.min(limits.cores, await coresIn(files, directory));
      limits.memoryBytes = Math.min(limits.memoryBytes, await memoryIn(files, directory));
    }
  }
  return limits;
}

async function coresIn(files: SystemFiles, directory: string): Promise<number> {
  const [quota, period] = (await files.text(`${directory}/cpu.max`))?.split(" ").map(Number) ?? [
    await files.number(`${directory}/cpu.cfs_quota_us`),
    await files.number(`${directory}/cpu.cfs_period_us`),
  ];
  return quota && period && quota > 0 && period > 0 ? quota / period : NONE;
}

async function memoryIn(files: SystemFiles, directory: string): Promise<number> {
  const bytes =
    (await files.number(`${directory}/memory.max`)) ??
    (await files.number(`${directory}/memory.limit_in_bytes`));
  return bytes !== undefined && bytes >= 0 ? bytes : NONE;
}
