import { readFileSync } from "node:fs";
import { RunError } from "../../../core/base/failure.ts";
import { formatBytes, KiB, MiB } from "../../../core/base/units.ts";
import { Alarm, type Cancel, type Clock } from "../../../core/platform/clock.ts";

/** Covers what a guest costs outside its own memory: compiled code, tables and directory listings. */
const ALLOWANCE_BYTES = 256 * MiB;
const CHECK_INTERVAL_MS = 50;

/**
 * Polls a runner's resident size during a run, because a module can also make the compiler or the
 * host grow. A run that is shorter than the interval is never sampled. This works only on Linux.
 */
export function guardMemory(
  clock: Clock,
  pid: number | undefined,
  limitBytes: number,
  kill: (reason: RunError) => void,
): Cancel {
  const alarm = new Alarm(clock);
  const check = (): void => {
    const bytes = privateBytesOf(pid);
    if (bytes === undefined) return;
    if (bytes <= limitBytes + ALLOWANCE_BYTES) {
      alarm.set(CHECK_INTERVAL_MS, check);
      return;
    }
    const message = `Running the task took ${formatBytes(bytes)}, far more than its memory limit of ${formatBytes(limitBytes)}`;
    kill(new RunError("MemoryLimit", message, "Raise Resources.Memory, or use a smaller module."));
  };
  alarm.set(CHECK_INTERVAL_MS, check);
  return () => alarm.clear();
}

export function privateBytesOf(pid: number | undefined): number | undefined {
  try {
    const kibibytes = /^RssAnon:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "latin1"))?.[1];
    return kibibytes === undefined ? undefined : Number(kibibytes) * KiB;
  } catch {
    return undefined;
  }
}
