import { quote } from "../../base/messages.ts";
import { DocumentError, wrongField } from "../../base/problems.ts";
import type { JobSpec } from "../../model/job-spec.ts";
import { hasLifecycleTasks, mainTasksOf, SHARED_PATH } from "../../model/task/lifecycle.ts";
import type { LocalPublisherParams } from "../../model/task/storage.ts";
import { deletesInputs, type Task } from "../../model/task/task.ts";
import { isCron } from "../../model/trigger.ts";

/** Such a name can follow `--task` without quotes. */
const TASK_NAME = /^\w[\w.-]{0,62}$/;

/** A node reports this many ports for an execution. */
const PORTS_MAX = 16;

type GivenJob = Pick<JobSpec, "Type" | "Trigger" | "Tasks"> & { Gang?: unknown };

/**
 * Checks how a job's tasks fit together, and calls `read` with the main task moved to the front.
 * A problem that `read` finds is reported at the task's position in the job file.
 */
export function withMainTaskFirst<T>(job: GivenJob, read: (tasks: JobSpec["Tasks"]) => T): T {
  const { Tasks, Gang } = job;
  if (!hasLifecycleTasks(job) && (Gang || Tasks.length === 1)) return read(Tasks);
  checkKind(job);
  const main = onlyMainTask(job);
  checkNames(Tasks);
  checkPorts(Tasks);
  for (const [index, task] of Tasks.entries()) {
    checkPaths(task, index, main);
    if (task !== main) checkJobFields(task, index);
  }
  const ordered: JobSpec["Tasks"] = [main, ...Tasks.filter((task) => task !== main)];
  try {
    return read(ordered);
  } catch (error) {
    if (!(error instanceof DocumentError)) throw error;
    throw new DocumentError(
      error.problems.map((problem) => {
        const [field, index, ...rest] = problem.path ?? [];
        if (field !== "Tasks" || typeof index !== "number") return problem;
        const given = Tasks.indexOf(ordered[index] as Task);
        const message = problem.message.replace(`Tasks[${index}]`, `Tasks[${given}]`);
        return { ...problem, message, path: [field, given, ...rest] };
      }),
    );
  }
}

function checkKind({ Type, Trigger, Tasks, Gang }: GivenJob): void {
  const index = Tasks.findIndex(({ Lifecycle }) => Lifecycle);
  if (index < 0) return;
  const at = ["Tasks", index, "Lifecycle"];
  if (Gang)
    throw wrongField(at, "each member of a gang runs one task", "Leave it out, or remove Gang.");
  if (Trigger && (Type === "daemon" || !isCron(Trigger)))
    throw wrongField(
      at,
      "a daemon's trigger runs one task",
      "Leave it out. To run several tasks on a schedule, use Type batch or ops with Trigger.Cron.",
    );
}

function onlyMainTask(job: GivenJob): Task {
  const [main, second] = mainTasksOf(job);
  if (!main)
    throw wrongField(
      ["Tasks"],
      "every task has a Lifecycle, so the job has no main task",
      "Leave Lifecycle out of the task that does the job's work.",
    );
  if (second)
    throw wrongField(
      ["Tasks", job.Tasks.indexOf(second)],
      `a job has one main task, and that is ${quote(main.Name)}`,
      "Give the others a Lifecycle of prestart, sidecar or poststop, or add Gang: {} to run each on a node.",
    );
  return main;
}

function checkNames(tasks: Task[]): void {
  for (const [index, { Name, Lifecycle }] of tasks.entries()) {
    const at = ["Tasks", index, "Name"];
    if (Lifecycle && !TASK_NAME.test(Name))
      throw wrongField(
        at,
        `${quote(Name)} can't name a ${Lifecycle} task`,
        "Use up to 63 letters, digits, dots, dashes and underscores.",
      );
    if (tasks.findIndex((other) => other.Name === Name) < index)
      throw wrongField(at, `${quote(Name)} is used twice`, "Give each task its own name.");
  }
}

function checkPorts(tasks: Task[]): void {
  const [names, numbers] = [new Set<string>(), new Set<number>()];
  for (const [index, { Network }] of tasks.entries())
    for (const { Name, Static } of Network.Ports ?? []) {
      const at = ["Tasks", index, "Network", "Ports"];
      if (names.has(Name) || (Static && numbers.has(Static)))
        throw wrongField(
          at,
          `another task has the port ${names.has(Name) ? Name : Static}`,
          "Give each port its own Name and Static.",
        );
      if (names.add(Name).size > PORTS_MAX)
        throw wrongField(at, `a job's tasks have at most ${PORTS_MAX} ports`, "Remove some.");
      if (Static) numbers.add(Static);
    }
}

/** A mount within a directory that every task sees would hide files from only one of them. */
function checkPaths(task: Task, index: number, main: Task): void {
  const isWithin = (directory: string, path: string): boolean =>
    `${path}/`.startsWith(`${directory}/`);
  const mounts = [
    ...task.InputSources.map(({ Target }, at) => ({
      path: Target,
      field: ["InputSources", at, "Target"],
    })),
    ...task.ResultPaths.map(({ Path }, at) => ({ path: Path, field: ["ResultPaths", at, "Path"] })),
  ];
  const results = task === main ? [] : main.ResultPaths.map(({ Path }) => Path);
  for (const { path, field } of mounts) {
    const taken = [SHARED_PATH, ...results].find((directory) => isWithin(directory, path));
    if (taken)
      throw wrongField(
        ["Tasks", index, ...field],
        `${taken} is a directory that the job's tasks share`,
        "Choose a path outside it.",
      );
  }
}

/** @throws if a task around the main one has a field that applies to the whole job. */
function checkJobFields(task: Task, index: number): void {
  const { Publisher, ResultPaths, HealthCheck, Timeouts } = task;
  const isDefault = Publisher.Type === "local" && !(Publisher.Params as LocalPublisherParams).Keep;
  const fields: [isSet: boolean, path: string[], hint: string][] = [
    [ResultPaths.length > 0, ["ResultPaths"], "Every task can write to the main task's."],
    [!isDefault, ["Publisher"], "A job has one result."],
    [HealthCheck !== undefined, ["HealthCheck"], "A sidecar that fails stops the main task."],
    [Timeouts.QueueTimeout > 0, ["Timeouts", "QueueTimeout"], "It applies to the whole job."],
    [Timeouts.TotalTimeout > 0, ["Timeouts", "TotalTimeout"], "It applies to the whole job."],
  ];
  const [, path, hint] = fields.find(([isSet]) => isSet) ?? [];
  if (path)
    throw wrongField(["Tasks", index, ...path], "is for the main task", `Set it there. ${hint}`);
  if (deletesInputs(task))
    throw wrongField(
      ["Tasks", index, "InputSources"],
      "DeleteOncePublished is for the main task",
      "Mount the directory there.",
    );
}
