import type { ExecutionRef } from "../../core/model/execution.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import type { FinishedRun } from "../runs/finalize-run.ts";
import type { HeldRecord } from "./bid.ts";

/** What the agent writes down about an execution, so that it can go on after a crash. */
export type ExecutionRecord =
  | HeldRecord
  | PendingRestartRecord
  | RunningRecord
  | { phase: "delivering"; assignment: Assignment; run: number; sealed: FinishedRun }
  /** Kept until the orchestrator drops it, so that a repeated assignment starts nothing. */
  | { phase: "done" };

export interface RunningRecord {
  phase: "running";
  assignment: Assignment;
  run: number;
  /** The version that it replaced, until it has proved healthy. */
  fallback?: Assignment;
  isWithdrawn?: boolean;
  /** Its task was told to make room, so however it ends, it has not completed. */
  isPreempted?: boolean;
  /** By a new version, and not by the orchestrator, which must still be told. */
  isReplaced?: boolean;
}

/** Follows a service's run that has ended, unless the orchestrator is heard from first. */
export interface PendingRestartRecord {
  phase: "standby";
  assignment: Assignment;
  previous: ExecutionRef;
  /** Short runs in a row. */
  crashes: number;
}
