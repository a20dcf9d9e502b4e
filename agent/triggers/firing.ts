import type { Failure } from "../../core/base/failure.ts";
import type { Platform } from "../../core/platform/platform.ts";
import type { Counter } from "../streams/counter.ts";

export interface RunEnd {
  failure?: Failure;
  /** The run's output, if it succeeded and its publisher is mqtt. */
  stdout?: Buffer;
}

/** One reason to run a task. */
export interface Firing {
  env: Record<string, string>;
  stdin?: Uint8Array;
  topic?: string;
  scheduledMs?: number;
  /** The messages have failed before, so the run does not count towards the version's health. */
  isReplay?: boolean;
  /**
   * Called when the run ends, unless it was stopped. The returned function is called once any output
   * of the run has been delivered.
   */
  onEnd?(end: RunEnd): (() => void) | undefined;
}

/** What a kind of trigger works with, from when it starts until its signal aborts. */
export interface TriggerContext extends Platform, Counter {
  /**
   * Runs the task for the first firing, and perhaps for some that follow, and counts the runs. It
   * returns how many firings it has used, and never throws.
   */
  fire(firings: Firing[], signal: AbortSignal): Promise<number>;
  signal: AbortSignal;
}
