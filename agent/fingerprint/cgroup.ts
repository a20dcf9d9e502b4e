import type { SystemFiles } from "./system-files.ts";

/** A field is `Infinity` if there is no limit. */
export interface CgroupLimits {
  cores: number;
  memoryBytes: number;
}

const MOUNT = "/sys/fs/cgroup";
const NONE = Number.POSITIVE_INFINITY;

/** The limits of this process's container or systemd unit: the lowest of its cgroup and ancestors. */
export async function readCgroupLimits(files: SystemFiles): Promise<CgroupLimits> {
  const limits = { cores: NONE, memoryBytes: NONE };
  for (const line of (await files.text("/proc/self/cgroup"))?.split("\n") ?? []) {
    const [, controllers = "", group = ""] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
    const names = group.split("/").filter((name) => name !== "" && name !== "..");
    for (let depth = 0; depth <= names.length; depth++) {
      // cgroup v2 has one tree and names no controllers. v1 has a tree for each controller.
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
