import type { Decision, Execution } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import type { JobSpec } from "../../../core/model/job-spec.ts";
import type { Node, NodeInfo, NodeOverrides } from "../../../core/model/node.ts";
import type { Queue } from "../../../core/model/queue.ts";
import type { Report } from "../../../core/model/report.ts";
import type { RolloutAction } from "../../../core/model/rollout.ts";
import type { ResolvedTag } from "../../../core/model/task/image.ts";
import type { HistoryEvent } from "./history.ts";
import type { SlotChanges } from "./slot-table.ts";

/** Wall time is for people to read. Steady time never jumps, and decides every deadline. */
export interface Moment {
  wallMs: number;
  steadyMs: number;
}

/** The event that triggers an evaluation. It includes any needed record that is no longer in memory. */
export type Cause =
  | {
      type: "job-submitted";
      jobId: string;
      spec: JobSpec;
      previous?: Job;
      targets?: string[];
      /** Replaces running copies even if their task is the same. */
      restarts?: boolean;
      revert?: Job["revert"];
      /** For a requested revert, the generation of the version that it restores. */
      generation?: number;
      /** The digests that the restored version ran. */
      resolvedTags?: ResolvedTag[];
      inputs?: Job["inputs"];
      /** For a rerun that goes on from a failure, what it keeps of the version that failed. */
      continues?: Job["continues"];
      stepRuns?: Job["stepRuns"];
    }
  | { type: "rollout-action-requested"; jobId: string; action: RolloutAction; toAll?: boolean }
  | { type: "node-overrides-set"; nodeId: string; arrangement: NodeOverrides }
  | { type: "job-stopped"; jobId: string; reason: string }
  | { type: "job-set-stopped"; jobIds: string[]; reason: string }
  | { type: "job-moved"; jobId: string; move: Move }
  | { type: "job-preempted"; jobId: string; reason: string }
  /** A weight or a quota has changed, or fair shares are due for review. */
  | { type: "queues-changed" }
  /** Other programs on the device now use less memory. */
  | { type: "node-memory-freed"; nodeId: string }
  | { type: "tag-resolved"; jobId: string; tag: ResolvedTag }
  /** With `onlyOverdue`, nothing but time has passed since the job's last evaluation. */
  | { type: "job-due"; jobId: string; onlyOverdue?: true }
  | { type: "bids-decided"; jobId: string; executionIds: string[]; decision: Decision }
  | { type: "node-enrolled"; node: Node }
  | { type: "node-membership-set"; nodeId: string; membership: "APPROVED" | "REJECTED" }
  /** `how` is a phrase that follows "was". With `successor`, that node takes over the name. */
  | { type: "node-removed"; nodeId: string; how: string; successor?: Node }
  | {
      type: "node-connected";
      nodeId: string;
      incarnation: string;
      info: NodeInfo;
      holding?: string[];
      runs?: Record<string, number>;
    }
  | { type: "node-disconnected"; nodeId: string }
  | { type: "node-reported"; nodeId: string; reports: Report[]; acked: number; ended: Execution[] };

export type CauseOf<Type extends Cause["type"]> = Extract<Cause, { type: Type }>;

/** A move to another priority, or next to the waiting job with this ID. */
export type Move = { priority: number } | { side: "ahead" | "behind"; of: string };

/** One pass of the scheduler. */
export interface Evaluation {
  id: string;
  cause: Cause;
  /** Who asked for it, if anyone did. */
  by?: string;
}

/** Which nodes a waiting job can use. */
export interface Waiting {
  onlyOn?: string[];
  /** Those of `onlyOn` where a quota is in the way. Jobs share a lane only if they agree on this too. */
  overQuotaOn?: string[];
  /** In place of a long `onlyOn`: the ID of the job whose slot table has the nodes. */
  slotsOf?: string;
  /** The excluded nodes, each with the `infoRevision` for which it is excluded. */
  notOn?: Readonly<Record<string, number>>;
}

/** When to evaluate a live job again. It is derived from the records, so it is not stored. */
export interface FollowUp {
  jobId: string;
  /** The job is evaluated as soon as one of these nodes has free capacity. */
  waiting?: Waiting;
  /** The partitions that wait. For a gang that has not started, the ones that it needs to start. */
  unplaced?: number[];
  /** The time of the next evaluation, or `Infinity` if none is due. */
  dueSteadyMs: number;
  /** Present if the job was evaluated slot by slot. The slots' deadlines are then not in `dueSteadyMs`. */
  slots?: SlotChanges;
  /** Ended executions that no longer affect any decision, and can leave memory. */
  retired: string[];
}

/** The result of an evaluation: records of any number of jobs, committed together or not at all. */
export interface Plan {
  evaluationId: string;
  jobs: { before: Job | undefined; after: Job }[];
  executions: Execution[];
  nodes: Node[];
  /** The last report that is taken from each of these nodes. */
  acks: { nodeId: string; acked: number }[];
  removedNodeIds: string[];
  /** By name. A deleted queue has no record. */
  queues: ReadonlyMap<string, Queue | undefined>;
  events: HistoryEvent[];
  followUps: FollowUp[];
  /** Like follow-ups, these are not stored. */
  deferrals: Deferral[];
  /** Whether this plan includes every evaluation that earlier plans deferred. */
  hasCaughtUp: boolean;
  steadyMs: number;
  /** The last sequence number given out. */
  sequence: number;
}

/** A job whose evaluation is deferred, and the capacity that is held back until it runs. */
export interface Deferral {
  jobId: string;
  delayMs: number;
  nodeIds: string[];
  queues: string[];
}
