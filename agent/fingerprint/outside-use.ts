import { availableParallelism } from "node:os";
import { MiB } from "../../core/base/units.ts";
import type { Vitals } from "../../core/model/node.ts";
import type { Resources } from "../../core/model/resources.ts";
import type { SystemFiles } from "./system-files.ts";
import { readSystemMemory } from "./system-memory.ts";

/** So that a small change does not make the orchestrator look at its queue. */
const MEMORY_STEP_BYTES = 16 * MiB;

/** What the device uses, less the agent and all that tasks have reserved. So it is never too high. */
export async function readOutsideUse(
  files: SystemFiles,
  load: number,
  reserved: Resources,
): Promise<Vitals["outside"]> {
  const { totalBytes, availableBytes } = await readSystemMemory(files);
  const bytes = totalBytes - availableBytes - process.memoryUsage.rss() - reserved.Memory;
  if (Number.isNaN(bytes)) return undefined;
  const cores = Math.min(load, availableParallelism()) - reserved.CPU;
  return {
    CPU: Math.max(0, Math.round(cores * 100) / 100),
    Memory: Math.max(0, Math.floor(bytes / MEMORY_STEP_BYTES) * MEMORY_STEP_BYTES),
  };
}
