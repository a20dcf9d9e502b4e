import { loadavg } from "node:os";
import type { Vitals } from "../../core/model/node.ts";
import { formatBytes } from "../../core/model/resources.ts";
import { DISK_FREE_BYTES_MIN, freeBytesAt } from "../disk/free-space.ts";
import type { SystemFiles } from "./system-files.ts";

const CPU_ZONE = "/sys/class/thermal/thermal_zone0";
const PI_FIRMWARE_FLAGS = "/sys/devices/platform/soc/soc:firmware/get_throttled";

/** The low bits say what holds now; the high ones, what has happened since boot. */
const PI_FLAG = { undervoltage: 1, throttled: 4 };

const BELOW_CRITICAL_C = 10;
const BATTERY_PERCENT_MIN = 15;

export interface HealthLimits {
  /** In place of the limit that the hardware names. */
  temperatureMaxC?: number;
}

/** Read directly: this runs every minute, and systeminformation would start a shell for it. */
export async function readVitals(
  files: SystemFiles,
  dataDirectory: string,
  limits: HealthLimits,
): Promise<Vitals> {
  const [millidegrees, limitC, flags, battery, freeBytes] = await Promise.all([
    files.number(`${CPU_ZONE}/temp`),
    limits.temperatureMaxC ?? tripPointOf(files),
    powerFlagsOf(files),
    batteryOf(files),
    freeBytesAt(dataDirectory),
  ]);
  const temperatureC = millidegrees === undefined ? undefined : Math.round(millidegrees / 100) / 10;

  // Without the readings, so that a node's reason stays the same while the trouble does.
  const concerns = [
    temperatureC !== undefined && temperatureC >= limitC && `is too hot (${limitC} °C or more)`,
    flags & PI_FLAG.undervoltage
      ? "is undervolted"
      : flags & PI_FLAG.throttled && "is being throttled",
    battery?.isDraining &&
      battery.percent < BATTERY_PERCENT_MIN &&
      `has less than ${BATTERY_PERCENT_MIN}% battery`,
    freeBytes < DISK_FREE_BYTES_MIN &&
      `has less than ${formatBytes(DISK_FREE_BYTES_MIN)} of disk free`,
  ].filter((concern) => typeof concern === "string");

  return {
    load: Math.round((loadavg()[0] ?? 0) * 100) / 100,
    temperatureC,
    batteryPercent: battery?.percent,
    concerns: concerns.length > 0 ? concerns : undefined,
  };
}

/** A laptop is at ease where a Pi is not, so the hardware says what is too hot. */
async function tripPointOf(files: SystemFiles): Promise<number> {
  let limitC = Number.POSITIVE_INFINITY;
  for (const path of await files.list(CPU_ZONE, /^trip_point_\d+_type$/)) {
    const millidegrees =
      (await files.text(path)) === "critical" &&
      (await files.number(path.replace(/type$/, "temp")));
    if (millidegrees && millidegrees > 0)
      limitC = Math.min(limitC, millidegrees / 1000 - BELOW_CRITICAL_C);
  }
  return limitC;
}

async function powerFlagsOf(files: SystemFiles): Promise<number> {
  let flags = Number.parseInt((await files.text(PI_FIRMWARE_FLAGS)) ?? "0", 16) || 0;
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
