import type { Tally } from "../../core/model/trigger.ts";
import type { Platform } from "../../core/platform/platform.ts";

/** One reason to run a task. */
export interface Firing {
  env: Record<string, string>;
  stdin?: Uint8Array;
  topic?: string;
  slotMs?: number;
}

/** What a kind of trigger works with, from when it is armed until its signal aborts. */
export interface Arming extends Platform {
  /** Runs the task once, and counts that. It never throws. */
  fire(firing: Firing, signal: AbortSignal): Promise<void>;
  count(change: (tally: Tally) => Tally): void;
  signal: AbortSignal;
}
