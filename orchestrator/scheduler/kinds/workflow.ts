import { failure } from "../../../core/base/failure.ts";
import { listSome, plural, shortened } from "../../../core/base/messages.ts";
import type { Job } from "../../../core/model/job.ts";
import { runsAtMostOnce, type StepSpec } from "../../../core/model/job-spec.ts";
import { inputKeyOf, jobSourcesOf } from "../../../core/model/task/job-source.ts";
import { credentialsOf } from "../../../core/model/task/secret-references.ts";
import {
  hasRunEnded,
  isLastStep,
  jobOfStep,
  nameOfRun,
  partsOfRuns,
  type StepRun,
  type StepState,
} from "../../../core/model/workflow.ts";
import { submitChild } from "../job/children.ts";
import type { Draft } from "../plan/draft.ts";
import { endJob, type JobOutcome } from "../reconcile/outcome.ts";
import type { Reconciler } from "../reconcile/reconciler.ts";

const MESSAGE_LENGTH_MAX = 300;

/**
 * A workflow submits a child job for each run of a step, once the steps before it have ended. A
 * child's submission and its end share a commit with the workflow's record, so no crash repeats one.
 */
export const workflow: Reconciler = {
  advance(draft, job) {
    const runs = [...(job.stepRuns ?? [])];
    const submitted: string[] = [];
    // The runs are in the order of their dependencies, so one pass also skips those further on.
    for (const [index, run] of runs.entries()) {
      const next = run.state === "Waiting" ? startOrSkip(draft, job, runs, index) : undefined;
      runs[index] = next ?? run;
      if (next?.job) submitted.push(next.job.jobId);
    }
    const hasChanged = runs.some((run, index) => run !== job.stepRuns?.[index]);
    const current = hasChanged ? draft.amendJob(job, { stepRuns: runs }) : job;
    if (runs.every(hasRunEnded)) endJob(draft, current, outcomeOf(job, runs));
    else draft.updateJob(current, { state: "Running", message: progressOf(runs) });
    return submitted;
  },

  onChildEnded(draft, parent, { id, version, state, message, failure }) {
    const runs = parent.stepRuns ?? [];
    const run = runs.find((each) => each.job?.jobId === id && !hasRunEnded(each));
    if (!run) return;
    const ended: StepRun = {
      ...run,
      job: { jobId: id, version },
      state: state as StepState,
      message: shortened(message, MESSAGE_LENGTH_MAX),
      cause: failure && { type: failure.type, code: failure.code },
    };
    const stepRuns = runs.map((each) => (each === run ? ended : each));
    draft.amendJob(parent, { stepRuns }, describeEnd(ended), "Scheduling");
  },
};

/** Returns the run's new state, unless it must go on waiting. */
function startOrSkip(draft: Draft, job: Job, runs: StepRun[], index: number): StepRun | undefined {
  const { targets, ...run } = runs[index] as StepRun;
  const step = stepNamed(job, run.step) as StepSpec;
  const before = runs.filter((each) => step.DependsOn?.includes(each.step));
  const lacking = before.find((each) => hasRunEnded(each) && each.state !== "Completed");
  if (lacking && !step.AllowPartial)
    return { ...run, state: "Skipped", message: `${nameOfRun(lacking)} did not complete` };
  if (!before.every(hasRunEnded)) return undefined;

  const spec = structuredClone(jobOfStep(job.spec, step, run.values));
  const inputs = { ...job.inputs };
  for (const params of spec.Tasks.flatMap(jobSourcesOf)) {
    const read = stepNamed(job, params.Job);
    if (!read) continue;
    const Credentials = params.Credentials ?? credentialsOf(read.Tasks[0].Publisher);
    const { AllowPartial } = step;
    const pinned = {
      Job: job.id,
      Version: job.version,
      Step: read.Name,
      AllowPartial,
      Credentials,
    };
    inputs[inputKeyOf(Object.assign(params, pinned))] = partsOfRuns(runs, read.Name);
  }
  const number = index - runs.findIndex((each) => each.step === run.step) + 1;
  const name = `${run.step}.${job.version}${run.values ? `.${number}` : ""}`;
  const child = submitChild(draft, job, name, spec, { inputs, targets });
  if (job.mayHaveRun && runsAtMostOnce(spec)) draft.amendJob(child, { mayHaveRun: true });
  return { ...run, state: "Running", job: { jobId: child.id, version: child.version } };
}

function stepNamed({ spec }: Job, name: string): StepSpec | undefined {
  return spec.Steps?.find(({ Name }) => Name === name);
}

function describeEnd(run: StepRun): string {
  const detail = run.message === run.state ? "" : `: ${run.message}`;
  const verb = run.state === "Stopped" ? "was stopped" : run.state.toLowerCase();
  return `Step ${nameOfRun(run)} ${verb}${detail}`;
}

function progressOf(runs: StepRun[]): string {
  const running = new Set(runs.filter(({ state }) => state === "Running").map(({ step }) => step));
  return `Running ${listSome([...running], 5)}`;
}

/** A failed step does not fail the workflow if the steps after it made do with partial results. */
function outcomeOf({ spec }: Job, runs: StepRun[]): JobOutcome {
  const failed = runs.filter(({ state }) => state === "Failed" || state === "Stopped");
  const skipped = runs.filter(({ state }) => state === "Skipped");
  const isNeeded = ({ step }: StepRun): boolean =>
    isLastStep(spec, step) ||
    (spec.Steps ?? []).some((each) => each.DependsOn?.includes(step) && !each.AllowPartial);
  const first = failed.find(isNeeded);
  if (!first) {
    const names = listSome([...new Set(failed.map(({ step }) => step))], 5);
    return { completed: names ? `Completed with partial results of ${names}` : "Completed" };
  }
  const others = [
    failed.length > 1 ? `. ${failed.length - 1} more failed` : "",
    skipped.length > 0 ? `. ${plural(skipped.length, "step")} did not run` : "",
  ];
  const hint =
    "See the steps with `dunlin job describe`, and go on from the failure with `dunlin job rerun --failed`.";
  const message = describeEnd(first) + others.join("");
  return { failure: { ...failure("Stopped", message, hint), ...first.cause } };
}
