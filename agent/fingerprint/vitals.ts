import { readFile } from "node:fs/promises";
import { loadavg } from "node:os";
import type { Vitals } from "../../core/model/node.ts";

/** Read directly: this runs every minute, and systeminformation would start a shell for it. */
const CPU_THERMAL_ZONE = "/sys/class/thermal/thermal_zone0/temp";

export async function readVitals(): Promise<Vitals> {
  const millidegrees = Number.parseInt(
    await readFile(CPU_THERMAL_ZONE, "utf8").catch(() => ""),
    10,
  );
  return {
    load: Math.round((loadavg()[0] ?? 0) * 100) / 100,
    temperatureC: Number.isNaN(millidegrees) ? undefined : Math.round(millidegrees / 100) / 10,
  };
}
