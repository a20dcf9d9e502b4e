import type { Execution } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import type { Node, Presence, Usage } from "../../../core/model/node.ts";
import type { Queue } from "../../../core/model/queue.ts";
import type { Resources } from "../../../core/model/resources.ts";
import type { DeferredEvaluations } from "./deferred-evaluations.ts";
import type { WaitingJobs } from "./waiting-queue.ts";

/** All that the scheduler may read: the fleet, and the jobs that have not ended. */
export interface Snapshot {
  readonly sequence: number;
  readonly waiting: WaitingJobs;
  readonly deferred: DeferredEvaluations;
  job(jobId: string): Job | undefined;
  /** The jobs for which any node may matter: ops, daemons, rollouts, and replicas that are tied to one. */
  perNodeJobIds(): Iterable<string>;
  execution(jobId: string, executionId: string): Execution | undefined;
  /** Every execution of the job's current version. */
  executionsOf(jobId: string): Iterable<Execution>;
  /** The executions that hold resources on the node. */
  executionsOn(nodeId: string): Iterable<Execution>;
  node(nodeId: string): Node | undefined;
  nodeIds(): readonly string[];
  readonly nodeCount: number;
  presence(nodeId: string): Presence;
  usage(nodeId: string): Usage;
  /** When its last execution ended that was not a daemon's, if one has since the orchestrator started. */
  workedUntil(nodeId: string): number | undefined;
  /** The jobs that have a claim on the node. */
  reservingJobIds(nodeId: string): Iterable<string>;
  readonly hasPreemptibles: boolean;
  queue(name: string): Queue;
  queues(): Iterable<Queue>;
  /** What its approved nodes offer. */
  capacity(pool: string): Resources;
  /** Without a pool, in all of them. */
  usedBy(queue: string, pool?: string): Resources;
  /** What its preempted work still holds, in all pools. That is no part of `usedBy`. */
  leavingOf(queue: string): Resources;
  /** The part of its usage that is only kept for its waiting jobs. */
  reservedBy(queue: string, pool: string): Resources;
  /** An average in which the last minutes count most. */
  recentlyUsedBy(queue: string, pool: string, nowSteadyMs: number): Resources;
}
