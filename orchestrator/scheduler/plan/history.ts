import type { Failure } from "../../../core/base/failure.ts";

export interface HistoryEvent {
  /** Orders the events of all jobs. */
  sequence: number;
  jobId: string;
  jobVersion: number;
  executionId?: string;
  atMs: number;
  topic: "Submission" | "Scheduling" | "Rollout" | "Execution";
  newState: string;
  message: string;
  failure?: Failure;
  /** Who made the change, unless it followed from another change. */
  by?: string;
}
