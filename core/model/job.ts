import type { Failure } from "./failure.ts";
import type { GangSpec, GangState } from "./gang.ts";
import type { PLACEMENTS } from "./queue.ts";
import type { Resources } from "./resources.ts";
import type { Release, Rollout, UpdatePolicy } from "./rollout.ts";
import type { Constraint, Labels } from "./selectors.ts";
import type { Toleration } from "./taints.ts";
import type { Task } from "./task.ts";
import type { Tally, TriggerSpec } from "./trigger.ts";

export const JOB_TYPES = ["batch", "ops", "service", "daemon"] as const;

/** What a user asks for, with every default filled in. Field names are Bacalhau's. */
export interface JobSpec {
  Name?: string;
  Namespace: string;
  Type: (typeof JOB_TYPES)[number];
  Count: number;
  Priority: number;
  Labels: Labels;
  Meta: Record<string, string>;
  Constraints: Constraint[];
  Retry: { Attempts: number; Backoff: string };
  /** A duration, or `never`. */
  Disconnect: { ReplaceAfter: string };
  /** For a service or a daemon. */
  Update?: UpdatePolicy;
  Tolerations?: Toleration[];
  Trigger?: TriggerSpec;
  JobSet?: string;
  Queue?: string;
  Pool?: string;
  Placement?: (typeof PLACEMENTS)[number];
  Preemptible?: boolean;
  /** How long a preempted task has to end. */
  GracePeriod?: string;
  Gang?: GangSpec;
  Notifications?: NotificationRule[];
  TTLAfterFinished?: string;
  Tasks: [Task, ...Task[]];
}

export const OCCASIONS = [
  "Succeeded",
  "Failed",
  "Stopped",
  "Done",
  "Reverted",
  "NodeOffline",
] as const;

export interface NotificationRule {
  On: (typeof OCCASIONS)[number];
  URL: string;
}

export interface CronState {
  lastSlotMs: number;
  waitingSlots: number[];
  /** Its runs that have not ended. */
  runIds: string[];
  tally: Tally;
}

export const JOB_STATES = [
  "Pending",
  "Queued",
  "Running",
  "Completed",
  "Failed",
  "Stopped",
] as const;
export type JobState = (typeof JOB_STATES)[number];

export interface Seat {
  nodeId: string;
  pool: string;
  resources: Resources;
}

export interface Claim {
  seats: Seat[];
  /** Of two claims on a node, the earlier is served first. */
  sinceSequence: number;
}

export interface Job {
  id: string;
  version: number;
  /** Counts changes to this record. */
  revision: number;
  spec: JobSpec & { Name: string };
  /** For an ops job, the nodes that this version is for. */
  targets?: string[];
  /** For a service or a daemon, the version since which its task has been the same. */
  generation?: number;
  /** Earlier versions that still run somewhere, or that a rollout may go back to. */
  carried?: Release[];
  rollout?: Rollout;
  /** By partition, the nodes that may still run a replica which must never have a second copy. */
  homes?: Record<number, { nodeId: string; sinceSequence: number }>;
  /** For a job that the orchestrator fires. */
  cron?: CronState;
  /** The job whose trigger made this one. */
  firedBy?: string;
  /** This version brings back an earlier one. */
  revert?: { from: number; to: number; reason: string; isRequested?: true };
  /** Room that is kept for it while others leave. */
  claim?: Claim;
  /** Its place among waiting jobs of its priority, if it was moved. Absent parts count as 0. */
  rank?: number[];
  gang?: GangState;
  state: JobState;
  message: string;
  failure?: Failure;
  /** Places the job among all jobs, and this version among all that wait. */
  createdSequence: number;
  submittedSequence: number;
  /** When this version arrived, in steady time. Timeouts count from here. */
  submittedSteadyMs: number;
  createdAtMs: number;
  modifiedAtMs: number;
}

export const DEFAULT_NAMESPACE = "default";

export function hasEnded(state: JobState): boolean {
  return state === "Completed" || state === "Failed" || state === "Stopped";
}

/** Whether it runs on every matching node, rather than `Count` times. */
export function isPerNode({ Type }: Pick<JobSpec, "Type">): boolean {
  return Type === "ops" || Type === "daemon";
}

/** Whether it is kept running until it is stopped. */
export function isEndless({ Type }: Pick<JobSpec, "Type">): boolean {
  return Type === "service" || Type === "daemon";
}

/** Whether it never ends by itself. */
export function goesOnUntilStopped(spec: Pick<JobSpec, "Type" | "Trigger">): boolean {
  return isEndless(spec) || spec.Trigger !== undefined;
}

/** A state and its message as one line. */
export function statusLine(state: JobState, message: string): string {
  return message.startsWith(state) ? message : `${state}: ${message}`;
}

/** Whether a run that may have had side effects must never be followed by another. */
export function runsAtMostOnce(spec: JobSpec): boolean {
  const mayRunAgain = isEndless(spec) || spec.Preemptible || spec.Retry.Attempts > 0;
  return !mayRunAgain && spec.Disconnect.ReplaceAfter === "never";
}

/** `j-3f2a9c1e`, which is enough to name a job or an execution. */
export function shortId(id: string): string {
  return id.slice(0, 10);
}

export function describeRevert({ from, to, reason }: NonNullable<Job["revert"]>): string {
  return `Reverted from version ${from} to version ${to}: ${reason}`;
}

/** Whether its replicas stay on their nodes, since no second copy may ever run. */
export function isPinned({ Type, Disconnect }: JobSpec): boolean {
  return Type === "service" && Disconnect.ReplaceAfter === "never";
}

/** Starts the message of what was stopped for a successor. Stores hold it and clients look for it, so it can't be reworded. */
export const REPLACED_BY = "Replaced by";
