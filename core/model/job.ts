import type { Failure } from "./failure.ts";
import type { Constraint, Labels } from "./selectors.ts";
import type { Task } from "./task.ts";

/** What a user asks for, with every default filled in. Field names are Bacalhau's. */
export interface JobSpec {
  Name?: string;
  Namespace: string;
  Type: "batch";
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

/** A state and its message as one line. */
export function statusLine(state: JobState, message: string): string {
  return message.startsWith(state) ? message : `${state}: ${message}`;
}

/** Whether a run that may have had side effects must never be followed by another. */
export function runsAtMostOnce({ Disconnect, Retry }: JobSpec): boolean {
  return Disconnect.ReplaceAfter === "never" && Retry.Attempts === 0;
}

/** `j-3f2a9c1e`, which is enough to name a job or an execution. */
export function shortId(id: string): string {
  return id.slice(0, 10);
}
