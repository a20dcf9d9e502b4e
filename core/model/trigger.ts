export const OVERLAPS = ["Skip", "Queue", "Replace"] as const;

/** What makes a job run again and again. */
export type TriggerSpec = CronTrigger | MqttTrigger;

export interface CronTrigger {
  Cron: string;
  TimeZone: string;
  /** What becomes of a slot that finds `Concurrency` runs under way. */
  Overlap: (typeof OVERLAPS)[number];
  /** How many of the latest missed slots are made up for. */
  CatchUp: number;
  Jitter?: string;
  Concurrency: number;
}

export interface MqttTrigger {
  MQTT: { Topic: string; QoS: 0 | 1; Backlog: number; Batch?: { Size: number; Wait: string } };
  Concurrency: number;
}

export interface MqttPublisherParams {
  Topic: string;
  QoS: 0 | 1;
  Retain: boolean;
}

export const TALLIED_FAILURES_MAX = 5;

/** What a trigger has done, in place of a record of each run. */
export interface Tally {
  runs: number;
  failed: number;
  /** Messages or slots for which there was no room. */
  dropped: number;
  lastRunAtMs?: number;
  lastDropAtMs?: number;
  nextRunAtMs?: number;
  /** Why it does not fire just now. */
  waitsBecause?: string;
  /** The latest, oldest first. */
  failures: { atMs: number; message: string }[];
}

export const NO_TALLY: Tally = { runs: 0, failed: 0, dropped: 0, failures: [] };

export function withFailure(tally: Tally, atMs: number, message: string): Tally {
  const failures = [...tally.failures, { atMs, message: message.slice(0, 300) }].slice(
    -TALLIED_FAILURES_MAX,
  );
  return { ...tally, failed: tally.failed + 1, failures };
}

export function withDrops(tally: Tally, atMs: number, count: number): Tally {
  return count > 0 ? { ...tally, dropped: tally.dropped + count, lastDropAtMs: atMs } : tally;
}

export function isCron(trigger: TriggerSpec | undefined): trigger is CronTrigger {
  return trigger !== undefined && "Cron" in trigger;
}

/** The slots that are to run or wait, given those that wait already and those that have just come. */
export function admitSlots(
  { Overlap, CatchUp }: CronTrigger,
  { waiting, due, isBusy }: { waiting: number[]; due: number[]; isBusy: boolean },
): { waiting: number[]; dropped: number } {
  const all = [...waiting, ...due];
  const admitted = !isBusy
    ? all
    : Overlap === "Skip"
      ? waiting
      : all.slice(Overlap === "Queue" ? -Math.max(CatchUp, 1) : -1);
  return { waiting: admitted, dropped: all.length - admitted.length };
}
