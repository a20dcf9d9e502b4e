import type { Failure } from "../base/failure.ts";
import type { EgressReceipt, Endpoint } from "./net/network.ts";
import type { Reservation } from "./resources.ts";
import type { UsedImage } from "./task/image.ts";
import type { Spec } from "./task/task.ts";

export const EXECUTION_STATES = [
  "AskedForBid",
  "BidHeld",
  "BidOffered",
  "Assigned",
  "Running",
  "Publishing",
  "Declined",
  "BidRejected",
  "Skipped",
  "Completed",
  "Failed",
  "Cancelled",
] as const;
export type ExecutionState = (typeof EXECUTION_STATES)[number];

/** Enough to find an execution without reading its job's other versions. */
export interface ExecutionRef {
  jobId: string;
  jobVersion: number;
  executionId: string;
}

/** Why a node would not take an execution. After a temporary refusal, the node is asked again. */
export interface Refusal {
  reason: string;
  temporary: boolean;
  /** The failure that a run would have had. If no node takes the job, the job fails with this. */
  cause?: Failure;
  /** The node held its bid, and nobody approved it in time. */
  hasLapsed?: true;
}

/** An approver's answer to a held bid. */
export interface Decision {
  approves: boolean;
  reason?: string;
}

export function refusalBy({ reason }: Decision): Refusal {
  return { reason: `had its bid rejected${reason ? `: ${reason}` : ""}`, temporary: false };
}

export interface RunOutput {
  /** Absent if the task did not get to exit by itself. */
  exitCode?: number;
  stdoutBytes: number;
  stderrBytes: number;
  /** Log frames in base64: the whole log or, if there is a blob, the start of each stream. */
  head: string;
  blob?: string;
  /** For a job with several tasks. The exit code and the sizes above are then the main task's. */
  tasks?: TaskEnd[];
}

export const TASK_END_STATES = ["Completed", "Failed", "Stopped", "Skipped"] as const;

/** How one of a run's several tasks ended. */
export interface TaskEnd {
  name: string;
  state: (typeof TASK_END_STATES)[number];
  exitCode?: number;
}

/** Where a run's inputs and modules came from. */
export interface InputTraffic {
  fetchedBytes: number;
  /** The bytes that were on the node already. */
  localBytes: number;
  stagingMs: number;
}

/** How a run ended. */
export interface Outcome {
  /** Absent if the agent was interrupted. The live log that it had sent is then the only output. */
  output?: RunOutput;
  inputs?: InputTraffic;
  receipt?: EgressReceipt;
  failure?: Failure;
  published?: Spec<Record<string, string>>;
  /** Which files were left out or renamed, or left on the node by `DeleteOncePublished`, and why. */
  filesLeft?: string;
}

export interface Update {
  /** The update must run on the node that has the old copy. */
  isInPlace?: boolean;
  /** The version that the node restarts by itself if the new version ends before it is healthy. */
  fallbackVersion?: number;
  /** There is no rollout and no fallback version, so a trigger's failed runs can't fail the update. */
  isFinal?: true;
  /** Until it starts, the update waits for the job's window, and the old copy runs on. */
  awaitsWindow?: true;
  /** The rollout has reached such an update, so its node may switch in the next window. */
  maySwitch?: true;
}

/** One placement of one partition of a task on one node. */
export interface Execution extends Outcome {
  id: string;
  jobId: string;
  jobVersion: number;
  namespace: string;
  taskName: string;
  partition: number;
  evaluationId: string;
  /** The execution of this partition that failed before this one. */
  previousId?: string;
  /** When the partition began to wait for a node, in steady time. */
  readySteadyMs: number;
  nodeId: string;
  /** The node's `infoRevision` when it was asked. A refusal holds only for that revision. */
  nodeRevision: number;
  resources: Reservation;
  /** The queue and the pool whose usage includes the execution. */
  queue: string;
  pool: string;
  /** Set on preemption. The execution is stopped at this steady time if it has not ended. */
  eviction?: { reason: string; dueSteadyMs: number };
  state: ExecutionState;
  message: string;
  refusal?: Refusal;
  endpoints?: Endpoint[];
  /** The image that its container runs. */
  image?: UsedImage;
  /** The bytes that the node's bid said it must fetch. Absent if the node could not estimate them. */
  fetchBytes?: number;
  /** Someone has approved this job on this node, so a bid need not be held again. */
  isApproved?: boolean;
  /** Set if the execution replaces an earlier version or a copy elsewhere, and must become healthy. */
  update?: Update;
  /** The node has reported it healthy. A gang member is healthy once it has its inputs and runs. */
  isHealthy?: boolean;
  /** The trigger is active, and none of its runs is known to have succeeded. */
  awaitsRun?: boolean;
  /** Why its trigger's runs count against the version, although the execution goes on. */
  failingBecause?: string;
  /** The trigger's counts at `armedAtMs`, by the node's clock, if the agent does not report runs. */
  tallyBaseline?: { armedAtMs: number; runs: number; failed: number };
  /** The execution was cancelled or lost, and its node has since reported its end. */
  isOver?: boolean;
  /** A problem that the node has reported, and that still lasts. */
  warning?: string;
  /** The execution whose trigger started this run. Such a run is only recorded, and reserves nothing. */
  firedBy?: string;
  /** The time that such a run was due, by its node's clock. */
  slotMs?: number;
  /** The latest start that the node has reported; 0 before the first. */
  run: number;
  revision: number;
  /** Orders the execution among the job's others. */
  sequence: number;
  /** The time of the last change, in steady time. Bid expiry and backoff count from here. */
  changedSteadyMs: number;
  createdSteadyMs: number;
  createdAtMs: number;
  modifiedAtMs: number;
}

/** How long a node has to bid, and how long it then holds the resources for the answer. */
export const BID_TTL_MS = 30_000;

/** The most times that a node starts one execution, if its agent keeps being interrupted. */
export const RUNS_MAX = 5;

export function refOf({ jobId, jobVersion, id }: Execution): ExecutionRef {
  return { jobId, jobVersion, executionId: id };
}

export function isBidding({ state }: Execution): boolean {
  return state === "AskedForBid" || state === "BidHeld" || state === "BidOffered";
}

/** Whether the execution is assigned to its node, and the node has not reported its end. */
export function isPlaced({ state }: Execution): boolean {
  return state === "Assigned" || state === "Running" || state === "Publishing";
}

/** Whether the execution is an update that has not started, and that does so only in its job's window. */
export function awaitsWindow({ update }: Pick<Execution, "update">): boolean {
  return update?.awaitsWindow === true;
}

/** Whether the result stays on its node until someone asks for it. */
export function isKept({ published }: Outcome): boolean {
  return published?.Type === "local" && published.Params.Keep === "true";
}

export function awaitsApproval({ state, isApproved }: Execution): boolean {
  return state === "BidHeld" && !isApproved;
}

/** Whether the execution holds resources on its node. */
export function isLive(execution: Execution): boolean {
  return isBidding(execution) || isPlaced(execution);
}
