import type { Decision, Execution } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import type { JobSpec } from "../../../core/model/job-spec.ts";
import type { Node, NodeInfo, NodeOverrides } from "../../../core/model/node.ts";
import type { Queue } from "../../../core/model/queue.ts";
import type { Report } from "../../../core/model/report.ts";
import type { RolloutAction } from "../../../core/model/rollout.ts";
import type { HistoryEvent } from "./history.ts";

/** Wall time is for people to read. Steady time never jumps, and decides every deadline. */
export interface Moment {
  wallMs: number;
  steadyMs: number;
}

/** What happened. It brings along any stored record that is no longer in memory. */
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
      /** For a revert that was asked for, the generation of the version that it brings back. */
      generation?: number;
    }
  | { type: "rollout-steered"; jobId: string; action: RolloutAction; toAll?: boolean }
  | { type: "node-arranged"; nodeId: string; arrangement: NodeOverrides }
  | { type: "job-stopped"; jobId: string; reason: string }
  | { type: "job-set-stopped"; jobIds: string[]; reason: string }
  | { type: "job-moved"; jobId: string; move: Move }
  | { type: "job-preempted"; jobId: string; reason: string }
  /** A weight or a quota is new, or shares have shifted. */
  | { type: "queues-changed" }
  /** What the device uses outside its tasks has shrunk. */
  | { type: "node-eased"; nodeId: string }
  | { type: "job-due"; jobId: string }
  | { type: "bids-decided"; jobId: string; executionIds: string[]; decision: Decision }
  | { type: "node-enrolled"; node: Node }
  | { type: "node-judged"; nodeId: string; membership: "APPROVED" | "REJECTED" }
  /** `how` reads on from "was". With `successor`, that node takes over the name. */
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

/** To another priority, or next to the waiting job with this ID. */
export type Move = { priority: number } | { side: "ahead" | "behind"; of: string };

/** One question to the scheduler. */
export interface Evaluation {
  id: string;
  cause: Cause;
  /** Who asked for it, if anyone did. */
  by?: string;
}

/** Which nodes' room is of use to a waiting job. */
export interface Waiting {
  onlyOn?: string[];
  /** Each with the `infoRevision` for which it is ruled out. */
  notOn?: Readonly<Record<string, number>>;
}

/** When to look at a live job again. Derived from the records, so it is not stored. */
export interface FollowUp {
  jobId: string;
  /** As soon as one of these nodes has room. */
  waiting?: Waiting;
  /** The partitions that wait. For a gang that has not started, those that it needs. */
  unplaced?: number[];
  /** At this steady time, or never if it is `Infinity`. */
  dueSteadyMs: number;
  /** Ended executions that no longer bear on any decision, and can leave memory. */
  retired: string[];
}

/** The scheduler's answer: records of any number of jobs, committed together or not at all. */
export interface Plan {
  evaluationId: string;
  jobs: { before: Job | undefined; after: Job }[];
  executions: Execution[];
  nodes: Node[];
  removedNodeIds: string[];
  /** By name. A deleted queue has no record. */
  queues: ReadonlyMap<string, Queue | undefined>;
  events: HistoryEvent[];
  followUps: FollowUp[];
  /** Like follow-ups, these are not stored. */
  postponed: Postponement[];
  /** It has done all that earlier plans put off. */
  hasCaughtUp: boolean;
  steadyMs: number;
  /** The last sequence number given out. */
  sequence: number;
}

/** A job with news that has not been acted on, and the room that waits for it. */
export interface Postponement {
  jobId: string;
  delayMs: number;
  nodeIds: string[];
  queues: string[];
}
