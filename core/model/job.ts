import type { Failure } from "./failure.ts";
import type { Constraint, Labels } from "./selectors.ts";
import type { Task } from "./task.ts";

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
  Tasks: [Task, ...Task[]];
}

export type JobState = "Pending" | "Queued" | "Running" | "Completed" | "Failed" | "Stopped";

export interface Job {
  id: string;
  version: number;
  /** Counts changes to this record. */
  revision: number;
  spec: JobSpec & { Name: string };
  /** For an ops job, the nodes that this version is for. */
  targets?: string[];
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

/** A state and its message as one line. */
export function statusLine(state: JobState, message: string): string {
  return message.startsWith(state) ? message : `${state}: ${message}`;
}

/** Whether a run that may have had side effects must never be followed by another. */
export function runsAtMostOnce(spec: JobSpec): boolean {
  return !isEndless(spec) && spec.Disconnect.ReplaceAfter === "never" && spec.Retry.Attempts === 0;
}

/** `j-3f2a9c1e`, which is enough to name a job or an execution. */
export function shortId(id: string): string {
  return id.slice(0, 10);
}
