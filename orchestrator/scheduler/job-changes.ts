import type { Trigger } from "../../core/model/evaluation.ts";
import { type Execution, isBidding, isLive } from "../../core/model/execution.ts";
import type { Failure } from "../../core/model/failure.ts";
import type { Job } from "../../core/model/job.ts";
import type { Draft } from "./draft.ts";
import { matchingNodes } from "./partitions.ts";

/** Adds a job or, if its name is in use, replaces that job's current version. */
export function submitJob(
  draft: Draft,
  { jobId, spec, previous, targets }: Extract<Trigger, { type: "job-submitted" }>,
): Job {
  const version = (previous?.version ?? 0) + 1;
  cancelExecutions(draft, draft.executionsOf(jobId), `Replaced by version ${version}`);
  const sequence = draft.nextSequence();
  const job: Job = {
    id: jobId,
    version,
    revision: (previous?.revision ?? 0) + 1,
    spec: { ...spec, Name: spec.Name ?? jobId },
    targets: spec.Type === "ops" ? (targets ?? matchingNodes(draft, spec)) : undefined,
    state: "Pending",
    message: previous ? `Version ${version} submitted` : "Submitted",
    createdSequence: previous?.createdSequence ?? sequence,
    submittedSequence: sequence,
    submittedSteadyMs: draft.now.steadyMs,
    createdAtMs: previous?.createdAtMs ?? draft.now.wallMs,
    modifiedAtMs: draft.now.wallMs,
  };
  draft.addVersion(job, previous);
  return job;
}

export function stopJob(
  draft: Draft,
  { jobId, reason }: Extract<Trigger, { type: "job-stopped" }>,
): void {
  const job = draft.liveJob(jobId);
  if (!job) return;
  cancelExecutions(draft, draft.executionsOf(jobId), reason);
  draft.updateJob(job, { state: "Stopped", message: reason });
}

export function failJob(draft: Draft, job: Job, failure: Failure): void {
  cancelExecutions(draft, draft.executionsOf(job.id), failure.message);
  draft.updateJob(job, { state: "Failed", message: failure.message, failure });
}

export function cancelExecutions(draft: Draft, executions: Execution[], message: string): void {
  for (const execution of executions.filter(isLive)) {
    const state = isBidding(execution) ? "BidRejected" : "Cancelled";
    draft.updateExecution(execution, { state, message });
  }
}
