import type { Execution } from "./execution.ts";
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
  | { type: "job-submitted"; jobId: string; spec: JobSpec; previous?: Job }
  | { type: "job-stopped"; jobId: string; reason: string }
  | { type: "job-due"; jobId: string }
  | { type: "node-enrolled"; node: Node }
  | { type: "node-connected"; nodeId: string; incarnation: string; info: NodeInfo }
  | { type: "node-disconnected"; nodeId: string }
  | { type: "node-reported"; nodeId: string; reports: Report[]; acked: number; ended: Execution[] };

/** One question to the scheduler. */
export interface Evaluation {
  id: string;
  trigger: Trigger;
}

/** Nodes, each with the `infoRevision` at which it declined. */
export type DeclinedBy = Readonly<Record<string, number>>;

/** When to look at a live job again. Derived from the records, so it is not stored. */
export interface FollowUp {
  jobId: string;
  /** As soon as a node has room, other than those that have declined it for good. */
  waiting?: { declinedBy: DeclinedBy };
  /** At this steady time, or never if it is `Infinity`. */
  dueSteadyMs: number;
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
