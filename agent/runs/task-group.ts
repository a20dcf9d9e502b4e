import { type Failure, failureOf } from "../../core/base/failure.ts";
import type { TaskEnd } from "../../core/model/execution.ts";
import { describeTask, failureIn } from "../../core/model/task/lifecycle.ts";
import type { Lifecycle, Task } from "../../core/model/task/task.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { whenAborted } from "../../core/platform/promises.ts";
import { STOPPED, SUSPENDED } from "../engines/engine.ts";
import type { Ending } from "./execute.ts";

export interface TaskGroupOptions {
  /** The main task comes first. */
  tasks: readonly [Task, ...Task[]];
  clock: Clock;
  /** How long the poststop tasks have in all, once the run has been told to stop. */
  graceMs: number;
  signal: AbortSignal;
  notify(message: string): void;
  /** Runs one task to its end, with these variables beside its own. It may throw. */
  start(task: Task, signal: AbortSignal, env: Record<string, string>): Promise<Ending>;
}

/** One run of a job that has several tasks. It decides when each starts and stops. */
export class TaskGroup {
  readonly #options: TaskGroupOptions;
  readonly #ends = new Map<Task, TaskEnd>();
  /** The first failure is the run's. */
  #failure: Failure | undefined;

  constructor(options: TaskGroupOptions) {
    this.#options = options;
  }

  /** Never throws. The exit code is the main task's. */
  async run(): Promise<Ending & { tasks: TaskEnd[] }> {
    const { tasks, signal } = this.#options;
    for (const task of this.#all("prestart")) if (!this.#failure) await this.#runTask(task, signal);
    if (!this.#failure) await this.#runMain();
    await this.#runPoststop();
    return {
      exitCode: this.#ends.get(tasks[0])?.exitCode,
      failure: this.#failure,
      tasks: tasks.map((task) => this.#ends.get(task) ?? { name: task.Name, state: "Skipped" }),
    };
  }

  #all(lifecycle: Lifecycle): Task[] {
    return this.#options.tasks.filter(({ Lifecycle }) => Lifecycle === lifecycle);
  }

  /** The sidecars outlast the main task, which may need them during its grace period. */
  async #runMain(): Promise<void> {
    const { tasks, signal } = this.#options;
    const [main, sidecars] = [new AbortController(), new AbortController()];
    whenAborted(signal, () => {
      main.abort(signal.reason);
      // The agent may exit before the main task has ended.
      if (signal.reason === SUSPENDED) sidecars.abort(STOPPED);
    });
    const running = (signal.aborted ? [] : this.#all("sidecar")).map(async (task) => {
      if ((await this.#runTask(task, sidecars.signal)) === "Failed") main.abort(STOPPED);
    });
    await this.#runTask(tasks[0], main.signal);
    sidecars.abort(STOPPED);
    await Promise.all(running);
  }

  async #runPoststop(): Promise<void> {
    const { tasks, clock, graceMs, signal } = this.#options;
    const exitCode = this.#ends.get(tasks[0])?.exitCode;
    const first = this.#failure;
    const env = {
      DUNLIN_OUTCOME: !first ? "succeeded" : first.type === "Aborted" ? "stopped" : "failed",
      DUNLIN_FAILED_TASK: first?.task ?? "",
      DUNLIN_EXIT_CODE: String(exitCode ?? ""),
    };
    const stage = new AbortController();
    let cancelDeadline: (() => void) | undefined;
    const onStop = (): void => {
      // A shutdown has no time for these tasks. The agent's next start treats it as a crash.
      if (signal.reason === SUSPENDED) stage.abort(STOPPED);
      else cancelDeadline = clock.after(graceMs, () => stage.abort(signal.reason));
    };
    if (signal.aborted) onStop();
    signal.addEventListener("abort", onStop);
    for (const task of this.#all("poststop")) {
      const state = await this.#runTask(task, stage.signal, env);
      if (state !== "Stopped" && state !== "Skipped") continue;
      if (signal.reason === SUSPENDED) this.#failure = STOPPED.failure;
      else this.#options.notify(`The ${describeTask(task)} did not end within the grace period`);
    }
    signal.removeEventListener("abort", onStop);
    cancelDeadline?.();
  }

  async #runTask(
    task: Task,
    signal: AbortSignal,
    env: Record<string, string> = {},
  ): Promise<TaskEnd["state"]> {
    const { start, notify } = this.#options;
    if (signal.aborted) {
      this.#failure ??= failureOf(signal.reason);
      return "Skipped";
    }
    notify(`Running the ${describeTask(task)}`);
    const { exitCode, failure } = await start(task, signal, {
      ...env,
      DUNLIN_TASK_NAME: task.Name,
    }).catch(
      (error: unknown): Ending => ({
        failure: failureOf(signal.aborted ? signal.reason : error),
      }),
    );
    const state = !failure ? "Completed" : failure.type === "Aborted" ? "Stopped" : "Failed";
    this.#ends.set(task, { name: task.Name, state, exitCode });
    if (failure && state === "Failed") {
      const named = failureIn(task, failure);
      // The outcome has room for only the first failure.
      if (this.#failure) notify(named.message);
      this.#failure ??= named;
    } else if (task.Lifecycle !== "sidecar") this.#failure ??= failure;
    else if (!failure) notify(`The ${describeTask(task)} has ended, and is not started again`);
    return state;
  }
}
