import type { SystemFiles } from "./system-files.ts";

const ZONES = "/sys/class/thermal";
const CPU_ZONE_TYPE = /cpu|soc|core|package|pkg/i;
const BELOW_CRITICAL_C = 10;

/** Every Pi's firmware throttles the cores at this temperature, but no trip point shows it. */
const PI_THROTTLES_AT_C = 80;
/** The driver links to its device, whose own path differs between models and kernels. */
export const PI_FIRMWARE_DRIVER = "/sys/bus/platform/drivers/raspberrypi-firmware";

export interface Temperature {
  /** The temperature of the CPU's hottest zone. */
  celsius?: number;
  /** Present if one of the CPU's zones is too hot. */
  reachedLimitC?: number;
}

/** Safe temperatures differ between machines, so the limit is the hardware's unless one is set. */
export async function readTemperature(
  files: SystemFiles,
  ownLimitC?: number,
): Promise<Temperature> {
  const all = await files.list(ZONES, /^thermal_zone\d+$/);
  const types = await Promise.all(all.map((zone) => files.text(`${zone}/type`)));
  const named = all.filter((_, index) => CPU_ZONE_TYPE.test(types[index] ?? ""));
  // A PC's CPU has no trip points of its own. They are in ACPI's zone, whose reading may never change.
  const acpi = all.filter((_, index) => types[index] === "acpitz").slice(0, 1);
  const zones = named.length > 0 ? [...named, ...acpi] : acpi.length > 0 ? acpi : all.slice(0, 1);

  const readings = await Promise.all(zones.map((zone) => files.number(`${zone}/temp`)));
  const tripsC = await Promise.all(zones.map((zone) => ownLimitC ?? tripLimitOf(files, zone)));
  const boardLimitC = ownLimitC ?? ((await isPi(files)) ? PI_THROTTLES_AT_C : Infinity);
  const result: Temperature = {};
  for (const [index, millidegrees] of readings.entries()) {
    if (millidegrees === undefined) continue;
    const celsius = Math.round(millidegrees / 100) / 10;
    const limitC = Math.min(boardLimitC, tripsC[index] ?? tripsC.find(Boolean) ?? Infinity);
    result.celsius = Math.max(celsius, result.celsius ?? celsius);
    if (celsius >= limitC) result.reachedLimitC ??= limitC;
  }
  return result;
}

/** The lowest temperature at which the kernel throttles the CPU, reports it hot, or nears shutdown. */
async function tripLimitOf(files: SystemFiles, zone: string): Promise<number | undefined> {
  // Boards also have passive trip points that only start a fan, a warning or the governor's sampling.
  // ACPI's are left out, since laptops set them for the comfort of their users.
  const slowing = new Set<string>();
  for (const cooler of await files.list(zone, /^cdev\d+$/))
    if (/cpufreq|cpu-balanced/.test((await files.text(`${cooler}/type`)) ?? ""))
      slowing.add(`${zone}/trip_point_${await files.number(`${cooler}_trip_point`)}_type`);

  const limitsC: number[] = [];
  for (const path of await files.list(zone, /^trip_point_\d+_type$/)) {
    const type = await files.text(path);
    const celsius = ((await files.number(path.replace(/type$/, "temp"))) ?? 0) / 1000;
    // A trip point that is not set reads as zero or less.
    if (celsius <= 0) continue;
    if (type === "critical") limitsC.push(celsius - BELOW_CRITICAL_C);
    else if (type === "hot" || (type === "passive" && slowing.has(path))) limitsC.push(celsius);
  }
  return limitsC.length > 0 ? Math.min(...limitsC) : undefined;
}

/** Containers hide the device tree, so the driver is checked too. Other boards have it unbound. */
async function isPi(files: SystemFiles): Promise<boolean> {
  if ((await files.text("/proc/device-tree/compatible"))?.includes("raspberrypi,")) return true;
  return (await files.list(PI_FIRMWARE_DRIVER, /firmware/)).length > 0;
}
