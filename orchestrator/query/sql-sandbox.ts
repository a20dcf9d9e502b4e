import type { Task } from "../../core/model/task/task.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import type { Platform } from "../../core/platform/platform.ts";

export interface SqlRun {
  /** A task of the `sql` engine. */
  task: Task;
  /** The only files that the statement can read. */
  inputs: { hostPath: string; guestPath: string }[];
  /** Takes the engine's stdout. If this throws, the run ends with that error. */
  write(bytes: Uint8Array): void;
  signal: AbortSignal;
}

/** Runs SQL in another process, as a node does. The engine is the agent's, so `cli/` supplies it. */
export interface SqlSandbox extends Closable {
  /** @throws a `RunError` if the statement fails, or the signal's reason if it aborts. */
  run(run: SqlRun): Promise<void>;
}

/** The sandbox keeps its temporary files in `directory`. */
export type OpenSqlSandbox = (platform: Platform, directory: string) => Promise<SqlSandbox>;
