import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { quote, suggest } from "../../base/messages.ts";
import { DocumentError, formatPath, type Path, wrongField } from "../../base/problems.ts";
import { isLongRunning, type JobSpec, type StepSpec } from "../../model/job-spec.ts";
import { jobSourcesOf, storesResults } from "../../model/task/job-source.ts";
import type { Task } from "../../model/task/task.ts";
import { isCron } from "../../model/trigger.ts";
import { combinationsOf, inDependencyOrder, nameOfValues } from "../../model/workflow.ts";
import { boundedList, flag, matching, text, textMap } from "./fields.ts";
import { checkReference } from "./reference-schema.ts";
import { checkStepKey } from "./result-checks.ts";
import { VARIABLE_NAME, VARIABLE_NAME_HINT } from "./spec-schema.ts";

export const STEPS_MAX = 64;
/** A workflow's record holds the state of each run, and is written whenever one ends. */
const RUNS_MAX = 256;
const DIRECTORY_NAME_BYTES_MAX = 255;

export const stepNameSchema: z.ZodType<string> = matching(
  /^[A-Za-z0-9][\w-]{0,62}$/,
  "a step's name",
  "Use up to 63 letters, digits, dashes and underscores.",
);

/** The fields that a step has beside those of a job. */
export const STEP_FIELDS = {
  Name: stepNameSchema.describe("Other steps refer to it by this name"),
  DependsOn: z
    .preprocess(
      (value) => (typeof value === "string" ? [value] : value),
      boundedList(stepNameSchema, 0, STEPS_MAX),
    )
    .optional()
    .describe("The steps that must complete first"),
  Matrix: textMap(VARIABLE_NAME, VARIABLE_NAME_HINT, boundedList(text(200), 1, RUNS_MAX))
    .transform((matrix) => (Object.keys(matrix).length > 0 ? matrix : undefined))
    .describe("Lists of values for variables. The step runs once for each combination"),
  AllowPartial: flag
    .transform((is) => is || undefined)
    .optional()
    .describe("The step runs even if one that it depends on fails"),
};

/** These fields apply to a job's tasks, so on a workflow they must keep these defaults. */
const UNUSED_FIELDS = {
  Tasks: [],
  Count: 1,
  Nodes: undefined,
  Retry: { Attempts: 0, Backoff: "5s" },
  Disconnect: { ReplaceAfter: "5m" },
  Preemptible: undefined,
  GracePeriod: undefined,
  Gang: undefined,
  Update: undefined,
};

/** @throws if the workflow's own fields ask for something that only a step can do. */
export function checkWorkflowFields(spec: JobSpec): void {
  for (const [field, value] of Object.entries(UNUSED_FIELDS))
    if (!isDeepStrictEqual(spec[field as keyof JobSpec], value))
      throw wrongField([field], "a workflow has no tasks of its own", "Move it into a step.");
  const { Trigger } = spec;
  if (Trigger && (!isCron(Trigger) || Trigger.Jitter || Trigger.QueueSize || Trigger.Overflow))
    throw wrongField(
      ["Trigger"],
      "a workflow is fired only by a schedule on the orchestrator",
      "Give Cron, and perhaps TimeZone, Overlap, CatchUp and Concurrency.",
    );
}

interface GivenStep
  extends Pick<StepSpec, "Name" | "Type" | "Trigger" | "TTLAfterFinished" | "JobSet" | "Matrix"> {
  Namespace?: string;
  Tasks: Task[];
}

/** Reads one step. Its errors, which have a job's paths, get the step's path in front. */
export function readStep(
  index: number,
  given: GivenStep,
  namespace: string,
  readJob: () => JobSpec,
): StepSpec {
  try {
    checkStep(given, namespace);
    return { ...readJob(), Name: given.Name };
  } catch (error) {
    if (!(error instanceof DocumentError)) throw error;
    const at: Path = ["Steps", index];
    throw new DocumentError(
      error.problems.map(({ message, path = [], ...rest }) => ({
        ...rest,
        message: `${formatPath(at)}.${message}`,
        path: [...at, ...path],
      })),
    );
  }
}

function checkStep(step: GivenStep, namespace: string): void {
  if (step.Type === "workflow" || isLongRunning(step))
    throw wrongField(["Type"], "a step must be a job that ends", "Write batch or ops.");
  for (const field of ["Trigger", "TTLAfterFinished", "JobSet"] as const)
    if (step[field] !== undefined)
      throw wrongField([field], "applies to the whole workflow", "Move it out of the step.");
  if ((step.Namespace ?? namespace) !== namespace)
    throw wrongField(["Namespace"], "a step is in its workflow's namespace", "Leave it out.");
  for (const [name, values] of Object.entries(step.Matrix ?? {})) {
    const repeated = values.find((value, at) => values.indexOf(value) < at);
    if (repeated !== undefined)
      throw wrongField(["Matrix", name], `has ${quote(repeated)} twice`, "Remove one.");
    if (step.Tasks.some(({ Env }) => Object.hasOwn(Env, name)))
      throw wrongField(["Matrix", name], "a task's Env sets it too", "Remove it from Env.");
    values.forEach(checkReference);
  }
}

/** Checks how the steps relate, and adds the dependencies that their sources imply. */
export function linkSteps(given: StepSpec[]): StepSpec[] {
  const names = given.map(({ Name }) => Name);
  const steps = given.map((step, index) => {
    const at = ["Steps", index];
    if (names.indexOf(step.Name) < index)
      throw wrongField([...at, "Name"], `two steps are named ${step.Name}`, "Rename one.");
    const unknown = step.DependsOn?.find((name) => !names.includes(name));
    if (unknown !== undefined)
      throw wrongField(
        [...at, "DependsOn"],
        `no step is named ${unknown}`,
        suggest(unknown, names),
      );
    const DependsOn = [...new Set([...(step.DependsOn ?? []), ...stepsReadBy(step, given, at)])];
    return { ...step, DependsOn: DependsOn.length > 0 ? DependsOn : undefined };
  });
  checkForCycle(steps);
  checkRuns(steps);
  const read = steps.flatMap(({ Tasks }) => Tasks.flatMap(jobSourcesOf)).map(({ Job }) => Job);
  for (const [index, step] of steps.entries())
    checkStepKey(step, combinationsOf(step.Matrix).length, read.includes(step.Name), [
      "Steps",
      index,
    ]);
  return steps;
}

function stepsReadBy({ Tasks }: StepSpec, steps: StepSpec[], at: Path): string[] {
  return Tasks.flatMap(jobSourcesOf).flatMap(({ Job, Version, Step, AllowPartial }) => {
    const read = steps.find(({ Name }) => Name === Job);
    if (!read) return [];
    if (Version !== undefined || Step !== undefined || AllowPartial)
      throw wrongField(
        [...at, "Tasks"],
        `a source that names the step ${Job} takes no Version, Step or AllowPartial`,
        "Leave them out. AllowPartial goes beside the step's Name.",
      );
    if (!storesResults(read.Tasks[0]))
      throw wrongField(
        [...at, "Tasks"],
        `it reads the step ${Job}, whose publisher ${read.Tasks[0].Publisher.Type} stores no results`,
        "Leave that step's Publisher out, or use DependsOn to wait without reading.",
      );
    return [Job];
  });
}

function checkForCycle(steps: StepSpec[]): void {
  const ordered = inDependencyOrder(steps);
  const stuck = steps.filter((step) => !ordered.includes(step));
  // Each of these steps depends on another of them, so the walk comes back to a step.
  const walk: StepSpec[] = [];
  for (
    let step = stuck[0];
    step;
    step = stuck.find(({ Name }) => step?.DependsOn?.includes(Name))
  ) {
    if (walk.includes(step)) {
      const cycle = [...walk.slice(walk.indexOf(step)), step].map(({ Name }) => Name);
      throw wrongField(
        ["Steps", steps.indexOf(step), "DependsOn"],
        `the steps form a cycle: ${cycle.join(" needs ")}`,
        "Remove one of these dependencies. A job source that names a step is one too.",
      );
    }
    walk.push(step);
  }
}

function checkRuns(steps: StepSpec[]): void {
  let runs = 0;
  for (const [index, { Matrix }] of steps.entries()) {
    const at = ["Steps", index, "Matrix"];
    runs += Object.values(Matrix ?? {}).reduce((product, { length }) => product * length, 1);
    if (runs > RUNS_MAX)
      throw wrongField(
        at,
        `the workflow's steps would have more than ${RUNS_MAX} runs`,
        "Use fewer values, or a batch step with a Count.",
      );
    const isLong = (name: string): boolean =>
      new TextEncoder().encode(name).length > DIRECTORY_NAME_BYTES_MAX;
    if (combinationsOf(Matrix).map(nameOfValues).some(isLong))
      throw wrongField(
        at,
        `a combination names a directory, so it may have at most ${DIRECTORY_NAME_BYTES_MAX} bytes`,
        "Use shorter names or values.",
      );
  }
}
