import { shortened } from "../base/messages.ts";
import type { Spec } from "./task/task.ts";

export const OVERLAPS = ["Skip", "Queue", "Replace"] as const;

export const OVERFLOWS = ["wait", "drop-oldest"] as const;

export const FILE_UNITS = ["line", "file"] as const;

export const FILE_STARTS = ["start", "end"] as const;

/** For the messages that a node keeps on disk for a job. Both are absent unless they are set. */
export interface QueueSettings {
  /** Lowers the job's disk budget. */
  QueueSize?: string;
  /** What happens when the budget is used up. */
  Overflow?: (typeof OVERFLOWS)[number];
}

/** What makes a job run again and again. */
export type TriggerSpec = CronTrigger | StreamTrigger;

export interface CronTrigger extends QueueSettings {
  Cron: string;
  TimeZone: string;
  /** What happens at a scheduled time when `Concurrency` runs are in progress. */
  Overlap: (typeof OVERLAPS)[number];
  /** How many of the latest missed times are made up for. */
  CatchUp: number;
  Jitter?: string;
  Concurrency: number;
}

/** A trigger with at most one source of messages. Without a source, it has only ticks. */
export interface StreamTrigger extends QueueSettings {
  MQTT?: MqttSource;
  File?: FileSource;
  /** The interval between calls of a handler's `onTick`. */
  Every?: string;
  Concurrency: number;
}

export interface MqttSource {
  Topic: string;
  QoS: 0 | 1;
  Backlog: number;
  Batch?: Batching;
}

export interface Batching {
  Size: number;
  Wait: string;
}

export interface FileSource {
  /** An absolute path, which may have wildcards. */
  Path: string;
  /** What makes a message: a line that is added, or a file that is finished. */
  Each: (typeof FILE_UNITS)[number];
  /** Whether what exists when the job first starts on a node is read. */
  From: (typeof FILE_STARTS)[number];
  /** How long a file must be unchanged to be finished. Present if `Each` is `file`. */
  Settle?: string;
  Batch?: Batching;
}

export interface MqttPublisherParams {
  Topic: string;
  QoS: 0 | 1;
  Retain: boolean;
  /** The URL of a remote broker. Without it, messages go to the site's broker. */
  Broker?: string;
  Credentials?: BrokerCredentials;
}

/** The last three are in PEM. */
export interface BrokerCredentials {
  Username?: string;
  Password?: string;
  CA?: string;
  Certificate?: string;
  Key?: string;
}

/** The parameters of a publisher that sends to the site's broker. */
export function siteOutputOf(publisher: Spec): MqttPublisherParams | undefined {
  const params = publisher.Type === "mqtt" ? (publisher.Params as MqttPublisherParams) : undefined;
  return params?.Broker === undefined ? params : undefined;
}

export function hasRemoteBroker(publisher: Spec): boolean {
  return publisher.Type === "mqtt" && siteOutputOf(publisher) === undefined;
}

/** A node saves and reports a busy trigger's stats this often. */
export const STATS_INTERVAL_MS = 10_000;
export const RECENT_FAILURES_MAX = 5;
export const REASON_LENGTH_MAX = 300;
/** A reason is truncated, so the topic at its start must leave space for the cause. */
const TOPIC_SHOWN_MAX = 80;

/** The messages that a node has on disk for a job. */
export interface QueueDepth {
  /** Messages that have not been run yet. */
  waiting: number;
  /** Output that the broker has not confirmed. */
  unsent: number;
  failed: number;
  bytes: number;
  /** When the oldest waiting or unsent message was queued, by the device's clock. */
  oldestAtMs?: number;
}

/** A message that a node has set aside. */
export interface FailedMessage {
  id: string;
  /** When it arrived. */
  atMs: number;
  topic: string;
  /** The payload in base64. It is truncated if it is shorter than `bytes`. */
  payload: string;
  bytes: number;
  version: number;
  reason: string;
  /** Whether the message is output that its destination refused. */
  isOutput: boolean;
}

/** What a trigger has done, in place of a record of each run. */
export interface TriggerStats {
  runs: number;
  failed: number;
  /** Messages or scheduled runs that were dropped. */
  dropped: number;
  lastRunAtMs?: number;
  lastDropAtMs?: number;
  nextRunAtMs?: number;
  /** When the site's broker was last found to have forgotten the job's session. */
  lastSessionLossAtMs?: number;
  /** Present if the job has a queue on the node. */
  queue?: QueueDepth;
  /** Why the trigger can't fire at present. */
  waitsBecause?: string;
  /** The latest failures, oldest first. */
  failures: { atMs: number; message: string }[];
}

export const NO_TRIGGER_STATS: TriggerStats = { runs: 0, failed: 0, dropped: 0, failures: [] };

/** Adds to the latest failures, and counts no run. */
export function withProblem(
  stats: TriggerStats,
  atMs: number,
  problem: string,
  topic?: string,
): TriggerStats {
  const text = topic ? `${shortened(topic, TOPIC_SHOWN_MAX)}: ${problem}` : problem;
  const latest = { atMs, message: text.slice(0, REASON_LENGTH_MAX) };
  return { ...stats, failures: [...stats.failures, latest].slice(-RECENT_FAILURES_MAX) };
}

export function withFailure(
  stats: TriggerStats,
  atMs: number,
  message: string,
  topic?: string,
): TriggerStats {
  return { ...withProblem(stats, atMs, message, topic), failed: stats.failed + 1 };
}

/** Merges two copies of the statistics that were saved at different times. */
export function withHigherCounts(a: TriggerStats, b: TriggerStats): TriggerStats {
  const runs = Math.max(a.runs, b.runs);
  const failed = Math.max(a.failed, b.failed);
  const dropped = Math.max(a.dropped, b.dropped);
  const newer = b.runs + b.dropped > a.runs + a.dropped ? b : a;
  return { ...newer, runs, failed, dropped, queue: b.queue };
}

export function withDrops(stats: TriggerStats, atMs: number, count: number): TriggerStats {
  return count > 0 ? { ...stats, dropped: stats.dropped + count, lastDropAtMs: atMs } : stats;
}

export function isCron(trigger: TriggerSpec | undefined): trigger is CronTrigger {
  return trigger !== undefined && "Cron" in trigger;
}

export function isStream(trigger: TriggerSpec | undefined): trigger is StreamTrigger {
  return trigger !== undefined && !isCron(trigger);
}

export function mqttSourceOf(trigger: TriggerSpec | undefined): MqttSource | undefined {
  return isStream(trigger) ? trigger.MQTT : undefined;
}

export function fileSourceOf(trigger: TriggerSpec | undefined): FileSource | undefined {
  return isStream(trigger) ? trigger.File : undefined;
}

/** What fires the trigger. Each part is some words and the value that follows them. */
export function causesOf({ MQTT, File, Every }: StreamTrigger): [words: string, value: string][] {
  const causes: [string, string | undefined][] = [
    ["messages to", MQTT?.Topic],
    [File?.Each === "file" ? "new files at" : "lines of", File?.Path],
    ["a tick every", Every],
  ];
  return causes.flatMap(([words, value]) => (value === undefined ? [] : [[words, value]]));
}

/** Applies `Overlap` to the scheduled times that are already waiting and those that have just come due. */
export function admitDueTimes(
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
