import { KiB } from "../../core/base/units.ts";
import type { SystemFiles } from "./system-files.ts";

/** The device's memory. Both figures are NaN if the system does not report them. */
export async function readSystemMemory(
  files: SystemFiles,
): Promise<{ totalBytes: number; availableBytes: number }> {
  const meminfo = (await files.text("/proc/meminfo")) ?? "";
  const bytesOf = (name: string): number =>
    KiB * Number(new RegExp(`^${name}: +(\\d+)`, "m").exec(meminfo)?.[1]);
  return { totalBytes: bytesOf("MemTotal"), availableBytes: bytesOf("MemAvailable") };
}
