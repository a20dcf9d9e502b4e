import type { Failure } from "../base/failure.ts";
import type { GangState } from "./gang.ts";
import type { JobSpec } from "./job-spec.ts";
import type { Reservation } from "./resources.ts";
import type { ResolvedTag } from "./task/image.ts";
import type { TriggerStats } from "./trigger.ts";
import { type JobVersionRef, partsOfRuns, type ResultPart, type StepRun } from "./workflow.ts";

export interface CronState {
  lastSlotMs: number;
  waitingSlots: number[];
  /** The scheduled runs that count towards the trigger's `Concurrency`, oldest first. */
  runIds: string[];
  tally: TriggerStats;
}

export const JOB_STATES = [
  "Pending",
  "Queued",
  "Running",
  "Completed",
  "Failed",
  "Stopped",
] as const;
export type JobState = (typeof JOB_STATES)[number];

export interface Allocation {
  nodeId: string;
  pool: string;
  resources: Reservation;
}

export interface CapacityReservation {
  seats: Allocation[];
  /** Of two reservations on a node, the earlier is served first. */
  sinceSequence: number;
}

export type Ending = Pick<Job, "state" | "message" | "failure">;

export interface Job {
  id: string;
  version: number;
  /** Counts changes to this record. */
  revision: number;
  spec: JobSpec & { Name: string };
  /** For an ops job, the nodes that this version is for, sorted by name. */
  targets?: string[];
  /** For a service or a daemon, the version since which its task has been the same. */
  generation?: number;
  /** What its images' tags pointed to, for its latest generations. */
  resolvedTags?: ResolvedTag[];
  /** Earlier versions that still run somewhere, or that a rollout may go back to. */
  carried?: Release[];
  rollout?: Rollout;
  /** The monitoring that follows the rollout's last wave. */
  monitoring?: Monitoring;
  /** By partition, the nodes that may still run a replica which must never have a second copy. */
  homes?: Record<number, { nodeId: string; sinceSequence: number }>;
  /** For a job that the orchestrator fires. */
  cron?: CronState;
  /** For a workflow, in the order of their dependencies. */
  stepRuns?: StepRun[];
  /** For an ops job that runs again only where it failed, the versions that have the other results. */
  continues?: JobVersionRef[];
  /** Where the results of its `job` sources are, by `inputKeyOf`. */
  inputs?: Record<string, ResultPart[]>;
  /** The ID of the parent job that submitted this one. */
  firedBy?: string;
  /** Set if this version restores an earlier one. */
  revert?: { from: number; to: number; reason: string; isRequested?: true };
  /** For a job with a trigger, its latest reverts, oldest first. A node may have missed them. */
  pastReverts?: PastRevert[];
  /** This at-most-once version comes from a backup and may have run since, so no more of it is started. */
  mayHaveRun?: true;
  /** Capacity that is reserved for the job while other work leaves. */
  claim?: CapacityReservation;
  /** The job's position among waiting jobs of its priority, if it was moved. Absent parts count as 0. */
  rank?: number[];
  gang?: GangState;
  /** How the job ends once its executions, which are too many for one commit, are cancelled. */
  ending?: Ending;
  state: JobState;
  message: string;
  failure?: Failure;
  /** These order the job among all jobs, and this version among all waiting versions. */
  createdSequence: number;
  submittedSequence: number;
  /** When this version arrived, in steady time. Timeouts count from here. */
  submittedSteadyMs: number;
  createdAtMs: number;
  modifiedAtMs: number;
}

export function hasEnded(state: JobState): boolean {
  return state === "Completed" || state === "Failed" || state === "Stopped";
}

/** Whether the job has neither ended nor begun to end. */
export function goesOn({ state, ending }: Job): boolean {
  return !hasEnded(state) && !ending;
}

/** The versions that hold the results of this one, or of one of its steps. */
export function resultPartsOf(job: Job, step?: string): ResultPart[] {
  if (job.stepRuns) return partsOfRuns(job.stepRuns, step);
  return [...(job.continues ?? []), { jobId: job.id, version: job.version }];
}

/** The start of each child job's name. The index of names therefore finds a job's children. */
export function childNamePrefix({ spec }: Job): string {
  return `${spec.Name.slice(0, 180)}@`;
}

/** A state and its message as one line. */
export function statusLine(state: string, message: string): string {
  return message.startsWith(state) ? message : `${state}: ${message}`;
}

/** `j-3f2a9c1e`, which is enough to name a job or an execution. */
export function shortId(id: string): string {
  return id.slice(0, 10);
}

export function describeRevert({ from, to, reason }: NonNullable<Job["revert"]>): string {
  return `Reverted from version ${from} to version ${to}: ${reason}`;
}

/** A revert, which undoes what the versions between `to` and `version` did to a stream. */
export interface PastRevert {
  version: number;
  to: number;
  /** The versions in between that ran the same tasks as `to`, and so kept running. */
  spared?: number[];
}

/** A version of a service or a daemon. Versions of one generation don't replace one another. */
export interface Release {
  version: number;
  generation: number;
  spec: Job["spec"];
}

/** A partition's index or, for a daemon, a node's name. */
export type SlotKey = string | number;

/** The progress of a version that is being rolled out. */
export interface Rollout {
  /** The version that runs wherever the rollout has not reached yet. */
  stableVersion: number;
  isPastCanary: boolean;
  /** The slots in the current wave. */
  wave: SlotKey[];
  /** Why the rollout is paused. */
  pausedBecause?: string;
  /** The rollout is paused for nodes that may recover, and resumes by itself if they do. */
  awaitsNodes?: boolean;
  /** Why the version is not healthy yet, while it waits only for its trigger or its window. */
  waitsBecause?: string;
  /** The version restores an earlier one, so a failure must not revert it in turn. */
  isRevert?: true;
  /** The nodes whose failures an operator has overridden. The rollout skips them. */
  overlooked?: string[];
}

/** A version that has reached the fleet, and is still reverted if it fails. */
export interface Monitoring extends Pick<Rollout, "stableVersion" | "overlooked" | "isRevert"> {
  untilSteadyMs: number;
  /** The same moment by the wall clock, for display. */
  untilMs: number;
}
