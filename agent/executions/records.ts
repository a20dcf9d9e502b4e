import type { Decision, ExecutionRef } from "../../core/model/execution.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import type { FinishedRun } from "../runs/finalize-run.ts";

/** What the agent stores about an execution, so that it can resume after a crash. */
export type ExecutionRecord =
  | HeldRecord
  | WaitingUpdateRecord
  | PendingRestartRecord
  | RunningRecord
  | { phase: "delivering"; assignment: Assignment; run: number; sealed: FinishedRun }
  /** This record stays while the execution is listed, so that a repeated assignment starts nothing. */
  | { phase: "done" };

/** The record of a bid that waits for approval. */
export interface HeldRecord {
  phase: "held";
  assignment: Assignment;
  /** The secret in its callback URL. */
  token: string;
  decision?: Decision;
}

/** The record of an update that is downloaded, and waits for its window. An older agent leaves it alone. */
export interface WaitingUpdateRecord {
  phase: "held";
  assignment: Assignment;
  maySwitch: boolean;
}

export function isWaitingUpdate(
  record: ExecutionRecord | undefined,
): record is WaitingUpdateRecord {
  return record !== undefined && "maySwitch" in record;
}

export interface RunningRecord {
  phase: "running";
  assignment: Assignment;
  run: number;
  /** The version that this one replaced. It is kept until this one is healthy. */
  fallback?: Assignment;
  isWithdrawn?: boolean;
  /** The task was preempted, so it has not completed, whatever its exit code. */
  isPreempted?: boolean;
  /** A new version stopped the task, and the orchestrator must still be told. */
  isReplaced?: boolean;
}

/** A restart of a service that the node makes unless the orchestrator decides first. */
export interface PendingRestartRecord {
  phase: "standby";
  assignment: Assignment;
  previous: ExecutionRef;
  /** The number of short runs in a row. */
  crashes: number;
}
