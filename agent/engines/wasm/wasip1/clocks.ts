import { WasiError } from "./abi.ts";

export const CLOCK = { realtime: 0, monotonic: 1, processCpu: 2, threadCpu: 3 };

export function realtimeNs(wallMs = Date.now()): bigint {
  return BigInt(wallMs) * 1_000_000n;
}

function cpuNs(): bigint {
  const { user, system } = process.cpuUsage();
  return BigInt(Math.round(user + system)) * 1000n;
}

/** Reading the processor time costs a tenth of a short run, so runs within this time share a reading. */
const CPU_READING_MS = 1;
let cpuReading = { atMs: Number.NEGATIVE_INFINITY, ns: 0n };

function recentCpuNs(): bigint {
  const atMs = performance.now();
  if (atMs - cpuReading.atMs >= CPU_READING_MS) cpuReading = { atMs, ns: cpuNs() };
  return cpuReading.ns;
}

/** A guest's clocks. CPU time counts from the guest's start, because runners are reused. */
export class Clocks {
  readonly #cpuAtStartNs = recentCpuNs();
  /** The time of day, if the agent sets it. */
  wallMs: number | undefined;

  constructor(wallMs: number | undefined) {
    this.wallMs = wallMs;
  }

  nowNs(clock: number): bigint {
    if (clock === CLOCK.realtime) return realtimeNs(this.wallMs);
    if (clock === CLOCK.monotonic) return process.hrtime.bigint();
    if (clock === CLOCK.processCpu || clock === CLOCK.threadCpu)
      return cpuNs() - this.#cpuAtStartNs;
    throw new WasiError("EINVAL");
  }

  resolutionNs(clock: number): bigint {
    if (clock > CLOCK.threadCpu) throw new WasiError("EINVAL");
    return clock === CLOCK.realtime ? 1_000_000n : 1000n;
  }
}
