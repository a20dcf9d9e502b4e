import { shortened } from "../base/messages.ts";

export const OVERLAPS = ["Skip", "Queue", "Replace"] as const;

export const OVERFLOWS = ["wait", "drop-oldest"] as const;

/** For the messages that a node keeps on disk for a job. Both are absent unless they are set. */
export interface QueueSettings {
  /** Lowers the job's disk budget. */
  QueueSize?: string;
  /** What happens when the budget is used up. */
  Overflow?: (typeof OVERFLOWS)[number];
}

/** What makes a job run again and again. */
export type TriggerSpec = CronTrigger | MqttTrigger;

export interface CronTrigger extends QueueSettings {
  Cron: string;
  TimeZone: string;
  /** What becomes of a slot that finds `Concurrency` runs under way. */
  Overlap: (typeof OVERLAPS)[number];
  /** How many of the latest missed slots are made up for. */
  CatchUp: number;
  Jitter?: string;
  Concurrency: number;
}

export interface MqttTrigger extends QueueSettings {
  MQTT: { Topic: string; QoS: 0 | 1; Backlog: number; Batch?: { Size: number; Wait: string } };
  Concurrency: number;
}

export interface MqttPublisherParams {
  Topic: string;
  QoS: 0 | 1;
  Retain: boolean;
}

export const TALLIED_FAILURES_MAX = 5;
export const REASON_LENGTH_MAX = 300;
/** A reason is cut short, and the topic before it must leave room for the cause. */
const TOPIC_SHOWN_MAX = 80;

/** The messages that a node has on disk for a job. */
export interface QueueDepth {
  /** They have not been run yet. */
  waiting: number;
  /** Output that the broker has not confirmed. */
  unsent: number;
  failed: number;
  bytes: number;
}

/** A message that a node has set aside. */
export interface FailedMessage {
  id: string;
  /** When it arrived. */
  atMs: number;
  topic: string;
  /** In base64. It is cut short if it has fewer than `bytes`. */
  payload: string;
  bytes: number;
  version: number;
  reason: string;
  /** It is a run's output that the broker refused. */
  isOutput: boolean;
}

/** What a trigger has done, in place of a record of each run. */
export interface TriggerStats {
  runs: number;
  failed: number;
  /** Messages or slots for which there was no room. */
  dropped: number;
  lastRunAtMs?: number;
  lastDropAtMs?: number;
  nextRunAtMs?: number;
  /** When the site's broker was last found to have forgotten the job's session. */
  lastSessionLossAtMs?: number;
  /** Present if the job has a queue on the node. */
  queue?: QueueDepth;
  /** Why it does not fire just now. */
  waitsBecause?: string;
  /** The latest, oldest first. */
  failures: { atMs: number; message: string }[];
}

export const NO_TRIGGER_STATS: TriggerStats = { runs: 0, failed: 0, dropped: 0, failures: [] };

/** Adds to the latest failures, and counts no run. */
export function withProblem(
  tally: TriggerStats,
  atMs: number,
  problem: string,
  topic?: string,
): TriggerStats {
  const text = topic ? `${shortened(topic, TOPIC_SHOWN_MAX)}: ${problem}` : problem;
  const latest = { atMs, message: text.slice(0, REASON_LENGTH_MAX) };
  return { ...tally, failures: [...tally.failures, latest].slice(-TALLIED_FAILURES_MAX) };
}

export function withFailure(
  tally: TriggerStats,
  atMs: number,
  message: string,
  topic?: string,
): TriggerStats {
  return { ...withProblem(tally, atMs, message, topic), failed: tally.failed + 1 };
}

/** Joins two copies of a tally that were saved at different times. */
export function withHigherCounts(a: TriggerStats, b: TriggerStats): TriggerStats {
  const [runs = 0, failed = 0, dropped = 0] = (["runs", "failed", "dropped"] as const).map(
    (counter) => Math.max(a[counter], b[counter]),
  );
  const newer = b.runs + b.dropped > a.runs + a.dropped ? b : a;
  return { ...newer, runs, failed, dropped, queue: b.queue };
}

export function withDrops(tally: TriggerStats, atMs: number, count: number): TriggerStats {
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
