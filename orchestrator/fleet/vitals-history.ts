import type { Vitals } from "../../core/model/node.ts";

export interface Reading extends Pick<Vitals, "load" | "temperatureC"> {
  atMs: number;
}

const MINUTE_MS = 60_000;
const MINUTES_KEPT = 240;
const NONE = -(2 ** 31);

/** One reading a minute for each node, in memory. They are packed, so that 10,000 nodes take 29 MB. */
export class VitalsHistory {
  /** Each minute has three numbers: the minute, the load in hundredths, and the temperature in hundredths. */
  readonly #rings = new Map<string, Int32Array>();

  add(nodeId: string, { atMs, load, temperatureC }: Reading): void {
    const ring = this.#rings.get(nodeId) ?? new Int32Array(3 * MINUTES_KEPT).fill(NONE);
    this.#rings.set(nodeId, ring);
    const minute = Math.floor(atMs / MINUTE_MS);
    const degrees = temperatureC === undefined ? NONE : Math.round(temperatureC * 100);
    ring.set([minute, Math.round(load * 100), degrees], 3 * (minute % MINUTES_KEPT));
  }

  /** The node's readings, oldest first. The window ends at its latest reading. */
  of(nodeId: string): Reading[] {
    const ring = this.#rings.get(nodeId) ?? new Int32Array();
    const readings: Reading[] = [];
    for (let at = 0; at < ring.length; at += 3) {
      const [minute = NONE, load = 0, degrees = NONE] = ring.subarray(at, at + 3);
      const temperatureC = degrees === NONE ? undefined : degrees / 100;
      if (minute !== NONE)
        readings.push({ atMs: minute * MINUTE_MS, load: load / 100, temperatureC });
    }
    const fromMs = Math.max(...readings.map(({ atMs }) => atMs)) - MINUTES_KEPT * MINUTE_MS;
    return readings.filter(({ atMs }) => atMs > fromMs).sort((a, b) => a.atMs - b.atMs);
  }

  forget(nodeId: string): void {
    this.#rings.delete(nodeId);
  }
}
