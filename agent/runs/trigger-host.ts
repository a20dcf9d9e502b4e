import type { Failure } from "../../core/base/failure.ts";
import type { TriggerSpec } from "../../core/model/trigger.ts";
import type { Engine } from "../engines/engine.ts";
import type { ResolvedSecrets } from "../secrets/vault.ts";

/** `unsent` means that a run has succeeded, and that a report on its output will follow. */
export type RunReport = Failure | undefined | "unsent";

/** What a trigger needs of the execution that it runs in. */
export interface TriggerHost {
  /** Called as each run starts. The returned function is called when the run ends by itself. */
  onRunStarted?(): (end: RunReport) => void;
  /** Runs a firing as its own execution. Returns undefined if the firing is dropped. */
  fireStored(scheduledMs: number, signal: AbortSignal): Promise<Failure | undefined> | undefined;
}

/** Makes an engine whose one run waits for the trigger, and runs the task each time. */
export interface TriggerWrapper {
  wrap(
    engine: Engine,
    withSecrets: ResolvedSecrets,
    trigger: TriggerSpec,
    host: TriggerHost,
  ): Pick<Engine, "run">;
}
