import type { Failure } from "../../core/base/failure.ts";
import type { Platform } from "../../core/platform/platform.ts";
import type { Counter } from "../streams/counter.ts";

export interface RunEnd {
  failure?: Failure;
  /** What it printed, if it succeeded and has the publisher mqtt. */
  stdout?: Buffer;
}

/** One reason to run a task. */
export interface Firing {
  env: Record<string, string>;
  stdin?: Uint8Array;
  topic?: string;
  slotMs?: number;
  /** Its messages have failed before, so the run says nothing about the job's version. */
  isReplay?: boolean;
  /**
   * Called when the run ends, unless it was stopped. The result is called once the run's output, if
   * it has any, has been delivered.
   */
  onEnd?(end: RunEnd): (() => void) | undefined;
}

/** What a kind of trigger works with, from when it is armed until its signal aborts. */
export interface Arming extends Platform, Counter {
  /** Runs the task once, and counts that. It never throws. */
  fire(firing: Firing, signal: AbortSignal): Promise<void>;
  signal: AbortSignal;
}
