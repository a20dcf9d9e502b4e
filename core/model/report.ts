import type { ExecutionRef, Outcome, Refusal } from "./execution.ts";
import type { Endpoint } from "./net/network.ts";
import type { UsedImage } from "./task/image.ts";

/** A node's answer when it is asked to bid. */
export type Answer =
  /** `fetchBytes` is absent if the node could not estimate how much it must fetch. */
  | { type: "bid"; fetchBytes?: number }
  /** The node will bid if someone approves. */
  | { type: "held"; reason: string; fetchBytes?: number }
  | { type: "declined"; refusal: Refusal };

export type Progress =
  | Answer
  /** The node has restarted this execution as its successor, without asking the orchestrator. */
  | { type: "restarted"; asVersion?: number }
  /** `hasRun` says that a run of its trigger has succeeded. Older agents report without waiting for one. */
  | { type: "healthy"; run: number; hasRun?: boolean }
  /** The execution's trigger has waited for `HealthyAfter`, and has not fired yet. */
  | { type: "idle"; run: number }
  /** The trigger's runs keep failing, or one hangs. The execution goes on. */
  | { type: "failing"; run: number; message: string }
  /** The trigger has started a run that is an execution of its own. */
  | { type: "fired"; slotMs: number }
  | { type: "started"; run: number; fallbackVersion?: number }
  | { type: "publishing"; run: number }
  /** A message for the user, such as a pull's progress, a transient error or a denial. */
  | { type: "notice"; run: number; message: string; isWarning?: boolean; image?: UsedImage }
  | { type: "listening"; run: number; endpoints: Endpoint[] }
  /** The orchestrator puts this in place of a report that it could not read. */
  | { type: "unreadable" }
  | { type: "finished"; run: number; outcome: Outcome };

/** What a node says about one of its executions. */
export type Report = ExecutionRef & Progress;
