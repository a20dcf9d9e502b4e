import type { TriggerStats } from "../../core/model/trigger.ts";

/** How the parts of a trigger update the job's stats on this node. */
export interface Counter {
  stats(): TriggerStats;
  count(change: (stats: TriggerStats) => TriggerStats): void;
  /** Records why one part of the trigger waits. An undefined reason ends the wait. */
  wait(part: string, reason: string | undefined): void;
}
