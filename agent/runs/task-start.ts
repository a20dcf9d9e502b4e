import type { Assignment } from "../../core/protocol/messages.ts";
import type { Engine, EngineRun } from "../engines/engine.ts";
import type { ExecuteOptions } from "./execute.ts";
import type { Staging } from "./mounts.ts";
import type { RunLog } from "./run-log.ts";

/** What differs between the tasks of one run. */
export interface TaskStart
  extends Pick<EngineRun, "workspace" | "gate" | "notify" | "announce" | "signal">,
    Pick<ExecuteOptions, "timeLeftMs" | "isAdoptable"> {
  /** It names the task, and has its secrets resolved. */
  assignment: Assignment;
  /** The ID by which the engine knows the task. */
  id: string;
  /** Takes the place of the task's engine. */
  trigger?: Pick<Engine, "run">;
  staging: Staging;
  /** Present if the task writes to more than its own result directories. */
  outputs?: Pick<EngineRun, "results" | "othersBytesMax">;
  /** Variables beside the task's own. */
  env?: Record<string, string>;
  log: RunLog["write"];
  /** These two are called for the main task. */
  onStart?(): void;
  onEnd?(): void;
}
