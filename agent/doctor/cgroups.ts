import { type Daemon, type LimitSupport, missingLimitsOf } from "../engines/docker/daemon.ts";
import type { SystemFiles } from "../fingerprint/system-files.ts";
import { type Finding, ok, problem, skipped, warning } from "./finding.ts";

/** Only containers need cgroups. The check asks Docker what it can enforce, or else the kernel. */
export async function checkCgroups(
  files: SystemFiles,
  daemon: Daemon | undefined,
): Promise<Finding> {
  const controllers = await readControllers(files);
  const support = daemon ?? (controllers && supportOf(controllers));
  if (!support) return skipped("This system has none, and Wasm tasks need none");
  const gaps = missingLimitsOf(support);
  if (gaps.length === 0) return ok("A container's memory, CPU and processes can be limited");
  const message = `A container's ${gaps.map(({ limit }) => limit).join(" and ")} can't be limited`;
  const fix = gaps.map((gap) => gap.fix).join(" ");
  return daemon
    ? problem(message, fix)
    : warning(`${message}, which matters only with Docker`, fix);
}

function supportOf(controllers: string[]): LimitSupport {
  const has = (name: string): boolean => controllers.includes(name);
  const limits = { memory: has("memory"), swap: false, cpu: has("cpu"), processes: has("pids") };
  return { limits, isRootless: false };
}

/** cgroup v2 lists its controllers. In v1 each has a row, whose last column says if it is enabled. */
async function readControllers(files: SystemFiles): Promise<string[] | undefined> {
  const unified = await files.text("/sys/fs/cgroup/cgroup.controllers");
  if (unified !== undefined) return unified.split(" ");
  return (await files.text("/proc/cgroups"))
    ?.split("\n")
    .flatMap((row) => /^(\w+)\s.*\s1$/.exec(row)?.[1] ?? []);
}
