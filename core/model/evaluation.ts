import type { Decision, Execution } from "./execution.ts";
import type { HistoryEvent } from "./history.ts";
import type { Job, JobSpec } from "./job.ts";
import type { Node, NodeInfo } from "./node.ts";
import type { Report } from "./report.ts";

/** Wall time is for people to read. Steady time never jumps, and decides every deadline. */
export interface Moment {
  wallMs: number;
  steadyMs: number;
}

/** What happened. It brings along any stored record that is no longer in memory. */
export type Trigger =
  | { type: "job-submitted"; jobId: string; spec: JobSpec; previous?: Job; targets?: string[] }
  | { type: "job-stopped"; jobId: string; reason: string }
  | { type: "job-due"; jobId: string }
  | { type: "bids-decided"; jobId: string; executionIds: string[]; decision: Decision }
  | { type: "node-enrolled"; node: Node }
  | { type: "node-connected"; nodeId: string; incarnation: string; info: NodeInfo }
  | { type: "node-disconnected"; nodeId: string }
  | { type: "node-reported"; nodeId: string; reports: Report[]; acked: number; ended: Execution[] };

/** One question to the scheduler. */
export interface Evaluation {
  id: string;
  trigger: Trigger;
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
  events: HistoryEvent[];
  followUps: FollowUp[];
  /** The last sequence number given out. */
  sequence: number;
}
