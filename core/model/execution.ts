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

/** Why a node would not take an execution. A temporary refusal is asked again later. */
export interface Refusal {
  reason: string;
  temporary: boolean;
  /** What running it would have failed with. If no node takes the job, the job fails with this. */
  cause?: Failure;
  /** It held its bid, and nobody approved in time. */
  hasLapsed?: true;
}

/** What someone says to a held bid. */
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
}

/** How a run came by its inputs and modules. */
export interface InputTraffic {
  fetchedBytes: number;
  /** Those that were on the node already. */
  localBytes: number;
  stagingMs: number;
}

/** How a run ended. */
export interface Outcome {
  /** Absent if the agent was interrupted. What it had sent of the live log then stands. */
  output?: RunOutput;
  inputs?: InputTraffic;
  receipt?: EgressReceipt;
  failure?: Failure;
  published?: Spec<Record<string, string>>;
  /** Which files were left out or renamed, or left on the node by `DeleteOncePublished`, and why. */
  fileWarnings?: string;
}

export interface Update {
  /** It is for the node that runs the old copy, and no other. */
  isInPlace?: boolean;
  /** What the node goes back to by itself if the new version ends before it is healthy. */
  fallbackVersion?: number;
  /** There is no rollout to fail and no version to go back to, so a trigger's runs can't fail it. */
  isFinal?: true;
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
  /** Since when the partition has wanted a node, in steady time. */
  readySteadyMs: number;
  nodeId: string;
  /** The node's `infoRevision` when it was asked. A refusal holds only for that revision. */
  nodeRevision: number;
  resources: Reservation;
  /** Whose usage it counts as. */
  queue: string;
  pool: string;
  /** It has been preempted, and is stopped at this steady time if it has not ended. */
  eviction?: { reason: string; dueSteadyMs: number };
  state: ExecutionState;
  message: string;
  refusal?: Refusal;
  endpoints?: Endpoint[];
  /** The image that its container runs. */
  image?: UsedImage;
  /** What its bid said that the node would have to fetch. Absent if the node could not tell. */
  fetchBytes?: number;
  /** Someone has approved this job on this node, so a bid need not be held again. */
  isApproved?: boolean;
  /** It takes the place of an earlier version, or of a copy elsewhere, and must prove itself. */
  update?: Update;
  /** Its node has reported it healthy. For a member of a gang: its task has got past fetching, and runs. */
  isHealthy?: boolean;
  /** Its trigger is armed, and no run of it is known to have succeeded. */
  awaitsRun?: boolean;
  /** Why its trigger's runs count against the version, although the execution goes on. */
  failingBecause?: string;
  /** Kept where the agent does not report how runs end. `armedAtMs` is by the node's clock. */
  tallyBaseline?: { armedAtMs: number; runs: number; failed: number };
  /** It was cancelled or given up on, and its node has since reported its end. */
  isOver?: boolean;
  /** Trouble that its node has told of, and that it has not got past. */
  warning?: string;
  /** It is one run of that execution's trigger. It holds no room, and is only recorded. */
  firedBy?: string;
  /** The time that such a run was due, by its node's clock. */
  slotMs?: number;
  /** The latest start that the node has reported; 0 before the first. */
  run: number;
  revision: number;
  /** Places the execution among the job's others. */
  sequence: number;
  /** When it last changed, in steady time. Bids expire and backoff counts from here. */
  changedSteadyMs: number;
  createdSteadyMs: number;
  createdAtMs: number;
  modifiedAtMs: number;
}

/** How long a node has to bid, and how long it then holds the resources for the answer. */
export const BID_TTL_MS = 30_000;

/** How often a node starts one execution, when its agent keeps being interrupted. */
export const RUNS_MAX = 5;

export function refOf({ jobId, jobVersion, id }: Execution): ExecutionRef {
  return { jobId, jobVersion, executionId: id };
}

export function isBidding({ state }: Execution): boolean {
  return state === "AskedForBid" || state === "BidHeld" || state === "BidOffered";
}

/** Whether the node has been told to run it, and has not reported its end. */
export function isPlaced({ state }: Execution): boolean {
  return state === "Assigned" || state === "Running" || state === "Publishing";
}

/** Whether its result waits on its node until someone asks for it. */
export function isKept({ published }: Outcome): boolean {
  return published?.Type === "local" && published.Params.Keep === "true";
}

export function awaitsApproval({ state, isApproved }: Execution): boolean {
  return state === "BidHeld" && !isApproved;
}

/** Whether it holds resources on its node. */
export function isLive(execution: Execution): boolean {
  return isBidding(execution) || isPlaced(execution);
}
