import type { Failure } from "../../core/model/failure.ts";
import type { Stream } from "../../core/model/frames.ts";
import type { Spec, Task } from "../../core/model/task.ts";
import type { Staged } from "../sources/source.ts";

export interface Mount extends Staged {
  guestPath: string;
}

export interface EngineRun {
  task: Task;
  env: Record<string, string>;
  mounts: Mount[];
  /** Where one of the task's sources now is, for those that the engine reads itself. */
  stagedAt(source: Spec): Staged;
  write(stream: Stream, bytes: Uint8Array): void;
  signal: AbortSignal;
}

export interface Exit {
  code: number;
  /** A limit that the task had run into, which is then the likely reason for a bad exit code. */
  likelyCause?: Failure;
}

/** One way to run a task. */
export interface Engine {
  /**
   * Settles only once the task is gone and its output has been written.
   * @throws the signal's reason if it aborts, or a `RunError` if the task could not exit by itself.
   */
  run(run: EngineRun): Promise<Exit>;
}

export type Engines = Readonly<Record<string, Engine>>;
