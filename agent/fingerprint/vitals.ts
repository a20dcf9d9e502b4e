import { availableParallelism, loadavg } from "node:os";
import { formatBytes, MiB } from "../../core/base/units.ts";
import type { Vitals } from "../../core/model/node.ts";
import type { Resources } from "../../core/model/resources.ts";
import { DISK_FREE_BYTES_MIN, freeBytesAt } from "../disk/free-space.ts";
import { readSystemMemory, type SystemFiles } from "./system-files.ts";
import { PI_FIRMWARE_DRIVER, readTemperature } from "./temperature.ts";

/**
 * The low bits are the current state, and the high bits are past events. The soft limit, 8, is
 * ignored, because a Pi 3 B+ reaches it at 60 °C by design.
 */
const PI_FLAG = { undervoltage: 1, frequencyCapped: 2, throttled: 4 };

const BATTERY_PERCENT_MIN = 15;

/** Memory use is rounded, so that a small change does not trigger an evaluation. */
const MEMORY_STEP_BYTES = 16 * MiB;

export interface HealthLimits {
  /** Overrides the hardware's own limit. */
  temperatureMaxC?: number;
}

/** Reads the files directly, because this runs every minute and systeminformation starts a shell. */
export async function readVitals(
  files: SystemFiles,
  dataDirectory: string,
  limits: HealthLimits,
): Promise<Vitals> {
  const [temperature, flags, battery, freeBytes] = await Promise.all([
    readTemperature(files, limits.temperatureMaxC),
    powerFlagsOf(files),
    batteryOf(files),
    freeBytesAt(dataDirectory),
  ]);

  // Concerns omit the readings, so that the text stays the same while the condition lasts.
  const concerns = [
    temperature.reachedLimitC !== undefined &&
      `is too hot (${temperature.reachedLimitC} °C or more)`,
    flags & PI_FLAG.undervoltage
      ? "is undervolted"
      : flags & (PI_FLAG.frequencyCapped | PI_FLAG.throttled) && "is being throttled",
    battery?.isDraining &&
      battery.percent < BATTERY_PERCENT_MIN &&
      `has less than ${BATTERY_PERCENT_MIN}% battery`,
    freeBytes < DISK_FREE_BYTES_MIN &&
      `has less than ${formatBytes(DISK_FREE_BYTES_MIN)} of disk free`,
  ].filter((concern) => typeof concern === "string");

  return {
    load: Math.round((loadavg()[0] ?? 0) * 100) / 100,
    temperatureC: temperature.celsius,
    batteryPercent: battery?.percent,
    concerns: concerns.length > 0 ? concerns : undefined,
  };
}

/** The device's use, minus the agent's and all that tasks have reserved. It never overestimates. */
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

async function powerFlagsOf(files: SystemFiles): Promise<number> {
  let flags = 0;
  for (const device of await files.list(PI_FIRMWARE_DRIVER))
    flags |= Number.parseInt((await files.text(`${device}/get_throttled`)) ?? "0", 16);
  // Kernels that have no such file still report a low voltage here.
  for (const sensor of await files.list("/sys/class/hwmon")) {
    const isPis = (await files.text(`${sensor}/name`)) === "rpi_volt";
    if (isPis && (await files.number(`${sensor}/in0_lcrit_alarm`)) === 1)
      flags |= PI_FLAG.undervoltage;
  }
  return flags;
}

async function batteryOf(
  files: SystemFiles,
): Promise<{ percent: number; isDraining: boolean } | undefined> {
  for (const supply of await files.list("/sys/class/power_supply")) {
    const [type, scope, status] = await Promise.all(
      ["type", "scope", "status"].map((name) => files.text(`${supply}/${name}`)),
    );
    // A wireless mouse has a battery too, with the scope Device.
    const percent =
      type === "Battery" && scope !== "Device"
        ? await files.number(`${supply}/capacity`)
        : undefined;
    if (percent !== undefined) return { percent, isDraining: status === "Discharging" };
  }
  return undefined;
}
