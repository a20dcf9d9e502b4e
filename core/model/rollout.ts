import { type Execution, isLive } from "./execution.ts";
import type { Job, JobSpec } from "./job.ts";
import type { S3SourceParams } from "./storage.ts";
import { sourcesOf } from "./task.ts";

export interface UpdatePolicy {
  Canary: number;
  /** A number, or a share such as `10%`. */
  MaxParallel: string;
  HealthyAfter: string;
  AutoRevert: boolean;
}

export const USUAL_UPDATE: UpdatePolicy = {
  Canary: 1,
  MaxParallel: "10%",
  HealthyAfter: "30s",
  AutoRevert: true,
};

/** One version of a service or a daemon. Versions of one generation run the same, so none replaces another. */
export interface Release {
  version: number;
  generation: number;
  spec: Job["spec"];
}

/** A partition's index or, for a daemon, a node's name. */
export type ShareKey = string | number;

/** A version on its way to the fleet. */
export interface Rollout {
  /** The version that runs wherever this one has not come yet. */
  stableVersion: number;
  isPastCanary: boolean;
  /** The shares whose turn it is. */
  wave: ShareKey[];
  /** Why it goes no further for now. */
  pausedBecause?: string;
  /** It is paused for the sake of nodes that may yet recover, and then goes on by itself. */
  awaitsNodes?: boolean;
  /** The nodes whose trouble with it someone has overruled. They are passed over. */
  overlooked?: string[];
}

export const ROLLOUT_ACTIONS = ["pause", "resume", "promote", "abort"] as const;
export type RolloutAction = (typeof ROLLOUT_ACTIONS)[number];

export function updatePolicyOf({ Update }: JobSpec): UpdatePolicy {
  return Update ?? USUAL_UPDATE;
}

export function waveSizeOf(
  { MaxParallel }: Pick<UpdatePolicy, "MaxParallel">,
  shares: number,
): number {
  const amount = Number.parseFloat(MaxParallel);
  return Math.max(1, MaxParallel.endsWith("%") ? Math.floor((shares * amount) / 100) : amount);
}

export function releaseOf(job: Job, version: number): Release | undefined {
  if (version === job.version)
    return { version, generation: job.generation ?? version, spec: job.spec };
  return job.carried?.find((release) => release.version === version);
}

/** The job as one of the versions that it carries would have it. */
export function jobAt(job: Job, version: number): Job {
  const [release, own] = [releaseOf(job, version), releaseOf(job, job.version)];
  if (!release || !own || version === job.version) return job;
  // A job has one place in one queue, whichever of its versions it starts.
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

/** The parts of a job that a task which is running can't take on. */
export function definitionOf({ Tasks, Trigger, Count }: JobSpec): unknown {
  const isPartitioned = Tasks.flatMap(sourcesOf).some(({ Type, Params }) => {
    const partition = Type === "s3" ? (Params as S3SourceParams).Partition : undefined;
    return partition !== undefined && partition.Type !== "none";
  });
  return { Tasks, Trigger, Count: isPartitioned ? Count : undefined };
}

/** Whether it is this version's own, or an earlier one's that went on into this version's time. */
export function belongsTo(job: Job, execution: Execution): boolean {
  if (execution.jobVersion === job.version) return true;
  const wentOn = isLive(execution) || execution.changedSteadyMs > job.submittedSteadyMs;
  return wentOn && releaseOf(job, execution.jobVersion) !== undefined;
}
