import type { TriggerStats } from "../../core/model/trigger.ts";

/** How the parts of a trigger report to the job's tally on this node. */
export interface Counter {
  tally(): TriggerStats;
  count(change: (tally: TriggerStats) => TriggerStats): void;
  /** Says why one part of the trigger waits, or with nothing that it no longer does. */
  wait(part: string, reason: string | undefined): void;
}
