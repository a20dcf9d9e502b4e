import { type Daemon, gapsOf } from "../engines/docker/daemon.ts";
import type { SystemFiles } from "../fingerprint/system-files.ts";
import { type Finding, ok, problem, skipped, warning } from "./finding.ts";

/** Only containers need cgroups. Docker knows best what it can enforce; without it, the kernel is asked. */
export async function checkCgroups(
  files: SystemFiles,
  daemon: Daemon | undefined,
): Promise<Finding> {
  const abilities = daemon ?? (await abilitiesOfKernel(files));
  if (!abilities) return skipped("This system has none, and Wasm tasks need none");
  const gaps = gapsOf(abilities);
  if (gaps.length === 0) return ok("A container's memory, CPU and processes can be limited");
  const message = `A container's ${gaps.map(({ limit }) => limit).join(" and ")} can't be limited`;
  const fix = gaps.map((gap) => gap.fix).join(" ");
  return daemon
    ? problem(message, fix)
    : warning(`${message}, which matters only with Docker`, fix);
}

async function abilitiesOfKernel(
  files: SystemFiles,
): Promise<Pick<Daemon, "limits" | "isRootless"> | undefined> {
  const controllers = await readControllers(files);
  if (!controllers) return undefined;
  const has = (name: string): boolean => controllers.includes(name);
  const limits = { memory: has("memory"), swap: false, cpu: has("cpu"), processes: has("pids") };
  return { limits, isRootless: false };
}

/** Version 2 lists its own. Version 1 has a row for each, which ends in whether it is enabled. */
async function readControllers(files: SystemFiles): Promise<string[] | undefined> {
  const unified = await files.text("/sys/fs/cgroup/cgroup.controllers");
  if (unified !== undefined) return unified.split(" ");
  return (await files.text("/proc/cgroups"))
    ?.split("\n")
    .flatMap((row) => /^(\w+)\s.*\s1$/.exec(row)?.[1] ?? []);
}
