import type { LightRunner } from "../../agent/triggers/light-run.ts";
import type { Task } from "../../core/model/task/task.ts";
import type { StreamTrigger } from "../../core/model/trigger.ts";
import type { SampleMessage } from "./read-sample.ts";

export interface SampleOutput {
  payload: Buffer;
  /** The topic that was given to `emit`, or else the message's. */
  topic: string | undefined;
}

/** What it takes to give a sample to a task. */
export interface SampleRun {
  runner: LightRunner;
  task: Task;
  trigger: StreamTrigger;
  messages: SampleMessage[];
  /** The sample's clock, which is the task's time of day. */
  time: { nowMs: number };
  signal: AbortSignal;
  onOutput(output: SampleOutput): void;
  onFailure(place: string, reason: string): void;
}
