import type { Failure } from "../base/failure.ts";

export const EVENT_KINDS = ["job", "execution", "node"] as const;

/** An event, in the form that event streams and webhooks deliver. */
export interface FleetEvent {
  Kind: (typeof EVENT_KINDS)[number];
  Time: string;
  State: string;
  Message: string;
  Namespace?: string;
  JobID?: string;
  JobName?: string;
  JobSet?: string;
  JobVersion?: number;
  ExecutionID?: string;
  NodeID?: string;
  ErrorCode?: Failure["code"];
  Hint?: string;
  By?: string;
}
