import { currentRuntime } from "../../core/platform/runtime.ts";
import { type ProcessLimits, parseLimit, readOwnLimits } from "../engines/wasm/process-limits.ts";
import { findRestrictions } from "../engines/wasm/restrictions.ts";
import { defaultRunnerCommand } from "../engines/wasm/runner-process.ts";
import type { SystemFiles } from "../fingerprint/system-files.ts";
import { type Finding, ok, problem, skipped, warning } from "./finding.ts";

/** Where systemd lists an installed agent's processes, under cgroup v2 and v1. */
const SERVICE_PROCESSES = ["", "/systemd"].map(
  (hierarchy) => `/sys/fs/cgroup${hierarchy}/system.slice/dunlin-agent.service/cgroup.procs`,
);

/** Checks the limits that Wasm runners inherit, for both this process and an installed agent. */
export async function checkLimits(files: SystemFiles): Promise<Finding> {
  const own = await readOwnLimits();
  if (!own) return skipped("They can't be read without /bin/sh");
  const service = (await readServiceLimits(files)) ?? own;
  const limits = {
    stackBytes: Math.min(own.stackBytes, service.stackBytes),
    addressBytes: Math.min(own.addressBytes, service.addressBytes),
  };
  const command = await defaultRunnerCommand(currentRuntime, undefined, limits);
  const restrictions = await findRestrictions(limits, command);
  if (restrictions.length === 0) return ok("Wasm tasks have their full stack and address space");
  const message = `This node ${restrictions.map(({ effect }) => effect).join(". It also ")}`;
  const fix = restrictions.map((each) => each.fix).join(" ");
  const refusesTasks = restrictions.some(({ memoryBytesMax }) => memoryBytesMax !== undefined);
  return refusesTasks ? problem(message, fix) : warning(message, fix);
}

async function readServiceLimits(files: SystemFiles): Promise<ProcessLimits | undefined> {
  const lists = await Promise.all(SERVICE_PROCESSES.map((path) => files.text(path)));
  const pid = lists.find(Boolean)?.split("\n")[0];
  const table = pid && (await files.text(`/proc/${pid}/limits`));
  if (!table) return undefined;
  // Each row has the soft limit and then the hard one.
  return {
    stackBytes: parseLimit(/^Max stack size +\S+ +(\S+)/m.exec(table)?.[1], 1),
    addressBytes: parseLimit(/^Max address space +(\S+)/m.exec(table)?.[1], 1),
  };
}
