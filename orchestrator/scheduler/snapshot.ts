import type { Execution } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import type { Node, Presence, Usage } from "../../core/model/node.ts";
import type { WaitingJobs } from "./waiting-queue.ts";

/** All that the scheduler may read: the fleet, and the jobs that have not ended. */
export interface Snapshot {
  readonly sequence: number;
  readonly waiting: WaitingJobs;
  job(jobId: string): Job | undefined;
  /** The ops and daemon jobs, for which any node may matter. */
  perNodeJobIds(): Iterable<string>;
  /** Every execution of the job's current version. */
  executionsOf(jobId: string): Iterable<Execution>;
  /** The executions that hold resources on the node. */
  executionsOn(nodeId: string): Iterable<Execution>;
  node(nodeId: string): Node | undefined;
  nodeIds(): Iterable<string>;
  presence(nodeId: string): Presence;
  usage(nodeId: string): Usage;
}
