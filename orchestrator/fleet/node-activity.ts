import type { Vitals } from "../../core/model/node.ts";
import { STATS_INTERVAL_MS, type TriggerStats } from "../../core/model/trigger.ts";

/** Reports that are closer together than this would give an erratic rate. */
const RATE_SPAN_MS_MIN = STATS_INTERVAL_MS / 2;

export const SAMPLE_FIELDS = [
  "runsPerSecond",
  "queued",
  "oldestAgeMs",
  "failed",
  "dropped",
] as const;
export type SampleField = (typeof SAMPLE_FIELDS)[number];
/** The rate, the failures and the drops are those since the sample before. */
export type Sample = Partial<Record<SampleField, number>>;

interface Report extends Pick<TriggerStats, "runs" | "failed" | "dropped" | "queue"> {
  steadyMs: number;
  /** The age of the oldest queued message, or 0 if there is none. */
  ageMs: number;
  isMetered: boolean;
}

/** What follows from one node's successive reports about one trigger. */
export class NodeActivity {
  /** Between the last two reports. */
  runsPerSecond: number | undefined;
  #latest: Report;
  #rateFrom: Report;
  #sampled: Report;

  /** No message can be older than the job, whatever the device's clock says. */
  constructor(stats: TriggerStats, vitals: Vitals, steadyMs: number, jobAgeMs: number) {
    this.#latest = reportOf(stats, vitals, steadyMs, jobAgeMs);
    this.#rateFrom = this.#latest;
    this.#sampled = this.#latest;
  }

  add(stats: TriggerStats, vitals: Vitals, steadyMs: number): void {
    const before = this.#latest;
    // The device's clock may have been set since a message arrived. A queue ages no faster than
    // time passes, and exactly that fast while its oldest message stays.
    const ageMsMax = before.ageMs + steadyMs - before.steadyMs;
    const report = reportOf(stats, vitals, steadyMs, ageMsMax);
    const oldestAtMs = stats.queue?.oldestAtMs;
    if (oldestAtMs !== undefined && oldestAtMs === before.queue?.oldestAtMs)
      report.ageMs = ageMsMax;
    this.#latest = report;
    const rate = rateBetween(this.#rateFrom, report);
    if (rate !== undefined) [this.runsPerSecond, this.#rateFrom] = [rate, report];
  }

  /** Undefined for a trigger without a queue. For a node that is away, it is the age at its last report. */
  oldestAgeMs(steadyMs: number, isConnected: boolean): number | undefined {
    const { queue, ageMs, isMetered, steadyMs: reportedMs } = this.#latest;
    if (queue?.oldestAtMs === undefined || !isConnected || isMetered) return queue && ageMs;
    // The node would have reported by now if the message had left.
    return ageMs + Math.max(steadyMs - reportedMs - STATS_INTERVAL_MS, 0);
  }

  /** Nothing is known about the present rate or queue of a node that is away. */
  sample(steadyMs: number, isConnected: boolean): Sample {
    const [from, to] = [this.#sampled, this.#latest];
    const failed = Math.max(to.failed - from.failed, 0);
    const dropped = Math.max(to.dropped - from.dropped, 0);
    if (!isConnected) return failed + dropped > 0 ? { failed, dropped } : {};
    return {
      runsPerSecond: rateBetween(from, to) ?? this.runsPerSecond,
      queued: to.queue && to.queue.waiting + to.queue.unsent,
      oldestAgeMs: this.oldestAgeMs(steadyMs, true),
      failed,
      dropped,
    };
  }

  beginNextSample(): void {
    this.#sampled = this.#latest;
  }
}

function reportOf(
  { runs, failed, dropped, queue }: TriggerStats,
  { wallMs = 0, traffic }: Vitals,
  steadyMs: number,
  ageMsMax: number,
): Report {
  const ageMs = Math.max(Math.min(wallMs - (queue?.oldestAtMs ?? wallMs), ageMsMax), 0);
  const isMetered = traffic?.budgetBytes !== undefined;
  return { runs, failed, dropped, queue, steadyMs, ageMs, isMetered };
}

function rateBetween(from: Report, to: Report): number | undefined {
  const spanMs = to.steadyMs - from.steadyMs;
  return spanMs < RATE_SPAN_MS_MIN ? undefined : (1000 * Math.max(to.runs - from.runs, 0)) / spanMs;
}
