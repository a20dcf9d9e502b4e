import type { Failure } from "../base/failure.ts";

export const EVENT_KINDS = ["job", "execution", "node"] as const;

/** Something that has happened, as watchers and webhooks are told it. */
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
