import { frameTypeOf } from "../../core/base/frames.ts";
import { graceMsOf } from "../../core/model/grace-period.ts";
import { isLongRunning } from "../../core/model/job-spec.ts";
import type { Endpoint } from "../../core/model/net/network.ts";
import { describeTask, resultBytesMax, SHARED_PATH } from "../../core/model/task/lifecycle.ts";
import { diskBytesMax, runMsMax, type Task } from "../../core/model/task/task.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { assignmentFor, tasksOf } from "../../core/protocol/messages.ts";
import { Workspace } from "../disk/workspace.ts";
import type { Mount } from "../engines/engine.ts";
import type { Ending } from "./execute.ts";
import { TaskGroup } from "./task-group.ts";
import type { TaskStart } from "./task-start.ts";

/**
 * Runs a job's several tasks. `whole` is what the run would give a single task. Each task gets its
 * own part of that, and the shared directory and the result directories.
 */
export function runTaskGroup(
  whole: TaskStart,
  clock: Clock,
  startTask: (start: TaskStart) => Promise<Ending>,
): ReturnType<TaskGroup["run"]> {
  const { assignment, staging, workspace } = whole;
  const tasks = tasksOf(assignment);
  const hostPath = workspace.newDirectory();
  const shared: Mount = { hostPath, guestPath: SHARED_PATH, writable: true, isResult: true };
  const results = staging.mounts.filter(({ isResult }) => isResult);
  const endpoints = new Map<Task, Endpoint[]>();

  async function start(task: Task, signal: AbortSignal, env: TaskStart["env"]): Promise<Ending> {
    const index = tasks.indexOf(task);
    const other = staging.others?.[index - 1];
    const notify = (message: string): void =>
      whole.notify(`In the ${describeTask(task)}: ${message}`);
    // An engine's files, such as the socket of a task's proxy, must be out of other tasks' reach.
    const own = new Workspace(workspace.newDirectory());
    try {
      return await startTask({
        assignment: assignmentFor(assignment, task),
        // No engine adopts a task under this ID, since the next agent could not resume the group.
        id: `${whole.id}.${index}`,
        isAdoptable: false,
        staging: {
          ...staging,
          image: (other ?? staging).image,
          mounts: [...(other ? [...other.mounts, ...results] : staging.mounts), shared],
        },
        outputs: {
          results: [...results, shared],
          othersBytesMax: resultBytesMax(tasks) - diskBytesMax(task),
        },
        env,
        workspace: own,
        gate: whole.gate.withRules(task.Network, notify),
        timeLeftMs: hasTimeLimit(task, isLongRunning(assignment.spec)) ? runMsMax(task) : undefined,
        signal,
        notify,
        announce(opened) {
          endpoints.set(task, opened);
          whole.announce([...endpoints.values()].flat());
        },
        log: (stream, bytes) => whole.log(frameTypeOf(stream, index), bytes),
        onStart: other ? undefined : whole.onStart,
      });
    } finally {
      if (!other) whole.onEnd?.();
      endpoints.delete(task);
      await own.release();
    }
  }

  const { signal, notify } = whole;
  const graceMs = graceMsOf(assignment.spec);
  return new TaskGroup({ tasks, clock, graceMs, signal, notify, start }).run();
}

/** A sidecar lasts as long as the main task, unless it sets a limit of its own. */
function hasTimeLimit({ Lifecycle, Timeouts }: Task, isService: boolean): boolean {
  if (Lifecycle === "sidecar") return Timeouts.ExecutionTimeout > 0;
  return Lifecycle !== undefined || !isService;
}
