import type { ExecutionRef, Outcome, Refusal } from "./execution.ts";

export type Progress =
  | { type: "bid" }
  | { type: "declined"; refusal: Refusal }
  | { type: "started"; run: number }
  | { type: "publishing"; run: number }
  | { type: "finished"; run: number; outcome: Outcome };

/** What a node says about one of its executions. */
export type Report = ExecutionRef & Progress;
