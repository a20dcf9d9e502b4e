import type { Failure } from "../base/failure.ts";
import { type JobSpec, type StepSpec, withTasks } from "./job-spec.ts";
import type { Task } from "./task/task.ts";

export const STEP_STATES = [
  "Waiting",
  "Queued",
  "Running",
  "Completed",
  "Failed",
  "Stopped",
  "Skipped",
] as const;
export type StepState = (typeof STEP_STATES)[number];

export interface JobVersionRef {
  jobId: string;
  version: number;
}

/** A job's version whose results make up a part of an input, or of a workflow's results. */
export interface ResultPart extends JobVersionRef {
  /** Where its results go among those of the other parts. */
  directory?: string;
}

/** One run of a step. A step with a `Matrix` has a run for each combination of values. */
export interface StepRun {
  step: string;
  values?: Record<string, string>;
  state: StepState;
  message?: string;
  cause?: Pick<Failure, "type" | "code">;
  /** The child job, once it has been submitted. */
  job?: JobVersionRef;
  /** For an ops step that goes on from a failure: the earlier jobs, and the nodes that are left. */
  continues?: JobVersionRef[];
  targets?: string[];
}

export function hasRunEnded({ state }: Pick<StepRun, "state">): boolean {
  return state !== "Waiting" && state !== "Queued" && state !== "Running";
}

/** The steps, each after those that it depends on. Steps in a cycle, and those after it, are left out. */
export function inDependencyOrder(steps: readonly StepSpec[]): StepSpec[] {
  const ordered = new Map<string, StepSpec>();
  const isNext = ({ Name, DependsOn = [] }: StepSpec): boolean =>
    !ordered.has(Name) && DependsOn.every((name) => ordered.has(name));
  for (let step = steps.find(isNext); step; step = steps.find(isNext)) ordered.set(step.Name, step);
  return [...ordered.values()];
}

/** Whether no other step depends on this one. */
export function isLastStep({ Steps = [] }: Pick<JobSpec, "Steps">, name: string): boolean {
  return !Steps.some(({ DependsOn }) => DependsOn?.includes(name));
}

/** Every run of a workflow that has just been submitted, in the order of their dependencies. */
export function plannedRuns(steps: readonly StepSpec[]): StepRun[] {
  return inDependencyOrder(steps).flatMap(({ Name: step, Matrix }) =>
    combinationsOf(Matrix).map((values): StepRun => ({ step, values, state: "Waiting" })),
  );
}

export function combinationsOf(matrix: StepSpec["Matrix"]): StepRun["values"][] {
  let combinations: StepRun["values"][] = [undefined];
  for (const [name, values] of Object.entries(matrix ?? {}))
    combinations = combinations.flatMap((each) =>
      values.map((value) => ({ ...each, [name]: value })),
    );
  return combinations;
}

/** Such as `SITE=oslo,UNIT=%2Fmin`. It is a directory's name, and differs for all combinations. */
export function nameOfValues(values: StepRun["values"] = {}): string {
  return Object.entries(values)
    .map(([name, value]) => `${name}=${value.replace(/[%,/\\\p{Cc}]/gu, encodeURIComponent)}`)
    .join();
}

/** Such as `filter` or `filter/SITE=oslo`. */
export function nameOfRun({ step, values }: Pick<StepRun, "step" | "values">): string {
  return values ? `${step}/${nameOfValues(values)}` : step;
}

/** The job that a run of the step submits. Its sources still name steps. */
export function jobOfStep(workflow: JobSpec, step: StepSpec, values?: StepRun["values"]): JobSpec {
  const { DependsOn: _, Matrix: __, AllowPartial: ___, ...own } = step;
  return {
    ...withTasks(own, (task): Task => ({ ...task, Env: { ...task.Env, ...values } })),
    Priority: own.Priority || workflow.Priority,
    Queue: own.Queue ?? workflow.Queue,
    Pool: own.Pool ?? workflow.Pool,
    Placement: own.Placement ?? workflow.Placement,
    Tolerations: own.Tolerations ?? workflow.Tolerations,
    Labels: { ...workflow.Labels, ...own.Labels },
    Constraints: [...workflow.Constraints, ...own.Constraints],
    TTLAfterFinished: workflow.TTLAfterFinished,
  };
}

/** The jobs with tasks that a job stands for: itself, or the runs of its steps. */
export function jobsOf(spec: JobSpec): JobSpec[] {
  const runsOf = (step: StepSpec): JobSpec[] =>
    combinationsOf(step.Matrix).map((values) => jobOfStep(spec, step, values));
  return spec.Steps?.flatMap(runsOf) ?? [spec];
}

/** The jobs that hold the results of a workflow's runs, or of one step's. */
export function partsOfRuns(runs: readonly StepRun[], step?: string): ResultPart[] {
  return runs
    .filter((run) => run.step === (step ?? run.step))
    .flatMap((run) => {
      const directory = step === undefined ? nameOfRun(run) : nameOfValues(run.values) || undefined;
      const jobs = [...(run.continues ?? []), ...(run.job ? [run.job] : [])];
      return jobs.map((job) => ({ ...job, directory }));
    });
}
