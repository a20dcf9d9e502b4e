import { FAILURE_TEXT_MAX, type Failure } from "../../base/failure.ts";
import { diskBytesMax, type Lifecycle, type Task } from "./task.ts";

export const TASKS_MAX = 16;

/** Where the tasks of a job with several see the directory that they share. */
export const SHARED_PATH = "/shared";

/** A stored job lists its main task first, and then the tasks that have a `Lifecycle`. */
interface WithTasks {
  Tasks: readonly Task[];
}

/** The tasks that executions are placed for: the main task, or the roles of a gang. */
export function mainTasksOf({ Tasks }: WithTasks): Task[] {
  return Tasks.filter(({ Lifecycle }) => Lifecycle === undefined);
}

/** The main task, and then the tasks that run around it on the same node. */
export function tasksRunWith({ Tasks }: WithTasks, main: Task): [Task, ...Task[]] {
  return [main, ...Tasks.filter(({ Lifecycle }) => Lifecycle !== undefined)];
}

export function hasLifecycleTasks({ Tasks }: WithTasks): boolean {
  return Tasks.some(({ Lifecycle }) => Lifecycle !== undefined);
}

/** The sets of tasks that run at the same time, in the order in which they run. */
export function stagesOf(tasks: readonly Task[]): Task[][] {
  const all = (lifecycle?: Lifecycle): Task[] =>
    tasks.filter(({ Lifecycle }) => Lifecycle === lifecycle);
  const alone = (lifecycle: Lifecycle): Task[][] => all(lifecycle).map((task) => [task]);
  return [...alone("prestart"), [...all(), ...all("sidecar")], ...alone("poststop")];
}

/** Every task may write to the result directories, each up to its own limit. */
export function resultBytesMax(tasks: readonly Task[]): number {
  return tasks.reduce((sum, task) => sum + diskBytesMax(task), 0);
}

/** Such as `prestart task fetch`. */
export function describeTask({ Name, Lifecycle }: Task): string {
  return `${Lifecycle ?? "main"} task ${Name}`;
}

/** The failure, reworded to say which of a job's several tasks it belongs to. */
export function failureIn(task: Task, failure: Failure): Failure {
  const subject = `The ${describeTask(task)}`;
  const [, predicate] = /^The task( .*)$/s.exec(failure.message) ?? [];
  const message = subject + (predicate ?? ` failed: ${failure.message}`);
  const hint = task.Lifecycle
    ? failure.hint.replace("dunlin job logs", `dunlin job logs --task ${task.Name}`)
    : failure.hint;
  return {
    ...failure,
    message: message.slice(0, FAILURE_TEXT_MAX),
    hint: hint.slice(0, FAILURE_TEXT_MAX),
    task: task.Name,
  };
}
