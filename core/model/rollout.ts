import { parseDuration } from "../base/duration.ts";
import { type Execution, isLive } from "./execution.ts";
import { graceMsOf } from "./grace-period.ts";
import type { Job, Release } from "./job.ts";
import type { JobSpec, UpdatePolicy, UpdateWindow } from "./job-spec.ts";
import { isContainer } from "./task/engines/engines.ts";
import { hasLifecycleTasks } from "./task/lifecycle.ts";
import type { S3SourceParams } from "./task/storage.ts";
import { runMsMax, sourcesOf } from "./task/task.ts";
import { isCron } from "./trigger.ts";

export const DEFAULT_UPDATE: UpdatePolicy = {
  Canary: 1,
  MaxParallel: "10%",
  HealthyAfter: "30s",
  AutoRevert: true,
};

/** The feature of an agent that keeps checking a task's health, and reports how its trigger's runs end. */
export const HEALTH_REPORTS = "health-reports";

/** The feature of an agent that switches versions only in the job's window. */
export const UPDATE_WINDOWS = "update-windows";

/** Once a trigger's run has succeeded on a node, it takes this many failed runs to fail the version. */
export const FAILED_RUNS_MAX = 3;

const DEFAULT_MONITORING = { timesHealthyAfter: 10, msMax: 3_600_000 };
const MESSAGE_HUNG_AFTER_MS = 60_000;

export const ROLLOUT_ACTIONS = ["pause", "resume", "promote", "abort"] as const;
export type RolloutAction = (typeof ROLLOUT_ACTIONS)[number];

export function updatePolicyOf({ Update }: JobSpec): UpdatePolicy {
  return Update ?? DEFAULT_UPDATE;
}

/** The window in which the job's version may replace `old`. A revert does not wait for one. */
export function windowFor(job: Job, old?: Pick<Execution, "jobVersion">): UpdateWindow | undefined {
  const { Window } = updatePolicyOf(job.spec);
  if (!Window || job.revert || job.rollout?.isRevert) return undefined;
  // A node that was offline may still run the reverted version after a later change, such as scaling.
  const oldGeneration = old && releaseOf(job, old.jobVersion)?.generation;
  return (oldGeneration ?? 0) > (job.generation ?? job.version) ? undefined : Window;
}

export function healthyAfterMs(spec: JobSpec): number {
  return parseDuration(updatePolicyOf(spec).HealthyAfter);
}

/** How long after the last wave a failure still counts against the version. */
export function monitorForMs(spec: JobSpec): number {
  const { MonitorFor } = updatePolicyOf(spec);
  const { timesHealthyAfter, msMax } = DEFAULT_MONITORING;
  return MonitorFor === undefined
    ? Math.min(timesHealthyAfter * healthyAfterMs(spec), msMax)
    : parseDuration(MonitorFor);
}

/** How long a trigger's run may take before a rollout counts it as hung. The default time limit is too long for a message. */
export function hungAfterMs({ Trigger, Tasks: [task] }: JobSpec): number {
  const hasOwnLimit = task.Timeouts.ExecutionTimeout + task.Timeouts.TotalTimeout > 0;
  return hasOwnLimit || isCron(Trigger) ? runMsMax(task) : MESSAGE_HUNG_AFTER_MS;
}

export function waveSizeOf(
  { MaxParallel }: Pick<UpdatePolicy, "MaxParallel">,
  slotCount: number,
): number {
  const amount = Number.parseFloat(MaxParallel);
  return Math.max(1, MaxParallel.endsWith("%") ? Math.floor((slotCount * amount) / 100) : amount);
}

export function releaseOf(job: Job, version: number): Release | undefined {
  if (version === job.version)
    return { version, generation: job.generation ?? version, spec: job.spec };
  return job.carried?.find((release) => release.version === version);
}

/** The job as it would be at one of the versions that it carries. */
export function jobAt(job: Job, version: number): Job {
  const [release, own] = [releaseOf(job, version), releaseOf(job, job.version)];
  if (!release || !own || version === job.version) return job;
  // A job has one position in one queue, whichever of its versions it starts.
  const { Queue, Priority, Preemptible } = job.spec;
  const spec = { ...release.spec, Queue, Priority, Preemptible };
  return { ...job, ...release, spec, carried: [...(job.carried ?? []), own] };
}

/** Whether the execution runs what this version of the job would. */
export function isUpToDate(job: Job, { jobVersion }: Pick<Execution, "jobVersion">): boolean {
  return (
    jobVersion === job.version ||
    releaseOf(job, jobVersion)?.generation === (job.generation ?? job.version)
  );
}

/** The parts of a job that can't change without restarting its task. */
export function definitionOf({ Tasks, Trigger, Count, GracePeriod }: JobSpec): unknown {
  const isPartitioned = Tasks.flatMap(sourcesOf).some(({ Type, Params }) => {
    const partition = Type === "s3" ? (Params as S3SourceParams).Partition : undefined;
    return partition !== undefined && partition.Type !== "none";
  });
  // A container is created with its grace period, which also limits poststop tasks after a stop.
  const usesGrace = isContainer(Tasks[0].Engine) || hasLifecycleTasks({ Tasks });
  const graceMs = usesGrace ? graceMsOf({ GracePeriod }) : undefined;
  return { Tasks, Trigger, Count: isPartitioned ? Count : undefined, graceMs };
}

/** Whether the execution is this version's, or was still live when this version was submitted. */
export function belongsTo(job: Job, execution: Execution): boolean {
  if (execution.jobVersion === job.version) return true;
  const wentOn = isLive(execution) || execution.changedSteadyMs > job.submittedSteadyMs;
  return wentOn && releaseOf(job, execution.jobVersion) !== undefined;
}

export const SLOT_STATES = [
  "Failed",
  "Unable",
  "Offline",
  "Waiting",
  "Starting",
  "Idle",
  "Healthy",
] as const;
