import type { Execution } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import type { Node, Presence, Usage } from "../../../core/model/node.ts";
import type { Queue } from "../../../core/model/queue.ts";
import type { Resources } from "../../../core/model/resources.ts";
import type { DataHolders } from "./data-holders.ts";
import type { DeferredEvaluations } from "./deferred-evaluations.ts";
import type { NodeIndex } from "./node-index.ts";
import type { SlotTable } from "./slot-table.ts";
import type { WaitingJobs } from "./waiting-queue.ts";

/** All that the scheduler may read: the fleet, and the jobs that have not ended. */
export interface Snapshot {
  readonly sequence: number;
  readonly waiting: WaitingJobs;
  readonly deferred: DeferredEvaluations;
  job(jobId: string): Job | undefined;
  /** The jobs that have not ended, and whose `firedBy` is this job. */
  liveChildIdsOf(parentId: string): Iterable<string>;
  /** The jobs for which any node may matter: ops, daemons, rollouts, and pinned replicas. */
  perNodeJobIds(): Iterable<string>;
  execution(jobId: string, executionId: string): Execution | undefined;
  /** Every execution of the job's current version. */
  executionsOf(jobId: string): Iterable<Execution>;
  executionCountOf(jobId: string): number;
  /** For an ops job or a daemon, those of its executions that are or were on the node. */
  executionsInSlot(jobId: string, nodeId: string): readonly Execution[];
  /** Absent unless the job's last evaluation went slot by slot. */
  slotTableOf(jobId: string): SlotTable | undefined;
  /** The executions that hold resources on the node. */
  executionsOn(nodeId: string): Iterable<Execution>;
  node(nodeId: string): Node | undefined;
  nodeIds(): readonly string[];
  sortedNodeIds(): readonly string[];
  readonly nodeCount: number;
  readonly nodeIndex: Pick<NodeIndex, "narrowest">;
  readonly dataHolders: Pick<DataHolders, "of">;
  presence(nodeId: string): Presence;
  usage(nodeId: string): Usage;
  /** When the node's last non-daemon execution ended, if one has since the orchestrator started. */
  workedUntil(nodeId: string): number | undefined;
  /** The jobs that have a reservation on the node or, if none is given, on any node. */
  reservingJobIds(nodeId?: string): Iterable<string>;
  readonly hasPreemptibles: boolean;
  queue(name: string): Queue;
  queues(): Iterable<Queue>;
  /** The total capacity of the pool's approved nodes. */
  capacity(pool: string): Resources;
  /** The queue's usage in one pool, or in all pools if none is given. */
  usedBy(queue: string, pool?: string): Resources;
  /** What the queue's preempted executions still hold, in all pools. It is not part of `usedBy`. */
  leavingOf(queue: string): Resources;
  /** The part of the queue's usage that is only reserved for its waiting jobs. */
  reservedBy(queue: string, pool: string): Resources;
  /** A moving average of the queue's usage, in which the last minutes count most. */
  recentlyUsedBy(queue: string, pool: string, nowSteadyMs: number): Resources;
}
