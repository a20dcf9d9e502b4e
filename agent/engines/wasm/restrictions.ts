import { formatBytes, GiB, MiB } from "../../../core/base/units.ts";
import { currentRuntime } from "../../../core/platform/runtime.ts";
import { guestStackBytes, type ProcessLimits } from "./process-limits.ts";
import { RunnerProcess, spawnRunner } from "./runner-process.ts";
import { MEASURE_MEMORY } from "./runner-protocol.ts";

/** The address space that a runner needs for compiled code and its heap, beside the guest's memory. */
const HEADROOM_BYTES = 128 * MiB;
const WASM_MEMORY_BYTES_MAX = 4 * GiB;

/** The stack that a guest gets under the common `ulimit -s 8192`. */
const ENOUGH_STACK_BYTES = 7 * MiB;

/** The effect of one system limit on Wasm tasks. */
export interface Restriction {
  /** The rest of a sentence that starts with the node's name. */
  effect: string;
  fix: string;
  /** The most memory that a task may request, if the limit lowers it. */
  memoryBytesMax?: number;
}

/** If the address space is limited, this starts a runner to measure how much memory fits. */
export async function findRestrictions(
  limits: ProcessLimits | undefined,
  command: [string, ...string[]],
): Promise<Restriction[]> {
  if (!limits) return [];
  const restrictions: Restriction[] = [];
  if (Number.isFinite(limits.addressBytes))
    restrictions.push(addressSpaceRestriction(limits.addressBytes, await measureMemory(command)));
  const stackBytes = guestStackBytes(currentRuntime.name, limits);
  if (stackBytes < ENOUGH_STACK_BYTES) {
    restrictions.push({
      effect: `gives Wasm tasks only ${formatBytes(stackBytes)} of stack, because of a hard limit (ulimit -s)`,
      fix: "Start the agent without `ulimit -s`, or set LimitSTACK=8M:infinity in its systemd unit.",
    });
  }
  return restrictions;
}

function addressSpaceRestriction(addressBytes: number, largestBytes: number): Restriction {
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

/** Returns 0 if the runner can't start. */
async function measureMemory(command: [string, ...string[]]): Promise<number> {
  const runner = await RunnerProcess.start(spawnRunner([...command, MEASURE_MEMORY])).catch(
    () => undefined,
  );
  await runner?.kill();
  return runner?.info?.largestMemoryBytes ?? 0;
}
