import { formatBytes, GiB, MiB } from "../../../core/base/units.ts";
import { currentRuntime } from "../../../core/platform/runtime.ts";
import { guestStackBytes, type ProcessLimits } from "./process-limits.ts";
import { RunnerProcess, spawnRunner } from "./runner-process.ts";
import { MEASURE_MEMORY } from "./runner-protocol.ts";

/** A runner needs these addresses for compiled code and its own heap, beside its guest's memory. */
const HEADROOM_BYTES = 128 * MiB;
const WASM_MEMORY_BYTES_MAX = 4 * GiB;

/** What the usual `ulimit -s 8192` leaves. */
const ENOUGH_STACK_BYTES = 7 * MiB;

/** What one of the system's limits takes from Wasm tasks. */
export interface Restriction {
  /** Reads on from the node's name. */
  effect: string;
  fix: string;
  /** The most that a task may ask for, if the limit lowers that. */
  memoryBytesMax?: number;
}

/** Starts a runner with the command only if addresses are limited, to see what fits in them. */
export async function findRestrictions(
  limits: ProcessLimits | undefined,
  command: [string, ...string[]],
): Promise<Restriction[]> {
  if (!limits) return [];
  const restrictions: Restriction[] = [];
  if (Number.isFinite(limits.addressBytes))
    restrictions.push(ofAddresses(limits.addressBytes, await measureMemory(command)));
  const stackBytes = guestStackBytes(currentRuntime.name, limits);
  if (stackBytes < ENOUGH_STACK_BYTES) {
    restrictions.push({
      effect: `gives Wasm tasks only ${formatBytes(stackBytes)} of stack, because of a hard limit (ulimit -s)`,
      fix: "Start the agent without `ulimit -s`, or set LimitSTACK=8M:infinity in its systemd unit.",
    });
  }
  return restrictions;
}

function ofAddresses(addressBytes: number, largestBytes: number): Restriction {
  const cause = `because its address space is limited to ${formatBytes(addressBytes)} (ulimit -v)`;
  const fix =
    "Start the agent without `ulimit -v`, or set LimitAS=infinity in its systemd unit. To cap its memory, use --memory or systemd's MemoryMax.";
  if (largestBytes >= WASM_MEMORY_BYTES_MAX)
    return { effect: `may run Wasm tasks more slowly, ${cause}`, fix };
  const memoryBytesMax = Math.max(largestBytes - HEADROOM_BYTES, 0);
  const which =
    memoryBytesMax > 0 ? ` with more than ${formatBytes(memoryBytesMax)} of memory` : "";
  return { effect: `can't run Wasm tasks${which}, ${cause}`, fix, memoryBytesMax };
}

/** A runner that can't even start has no memory to give. */
async function measureMemory(command: [string, ...string[]]): Promise<number> {
  const runner = await RunnerProcess.start(spawnRunner([...command, MEASURE_MEMORY])).catch(
    () => undefined,
  );
  await runner?.kill();
  return runner?.greeting?.largestMemoryBytes ?? 0;
}
