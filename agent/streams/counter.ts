import type { Tally } from "../../core/model/trigger.ts";

/** How the parts of a trigger report to the job's tally on this node. */
export interface Counter {
  tally(): Tally;
  count(change: (tally: Tally) => Tally): void;
  /** Says why one part of the trigger waits, or with nothing that it no longer does. */
  wait(part: string, reason: string | undefined): void;
}
