import * as z from "zod";
import { Resources, texts } from "./common.ts";
import { JobView } from "./jobs.ts";

const share = z.number().describe("The share of the dominant resource, from 0 to 1");

export const QueueView = z.object({
  Name: z.string(),
  Weight: z.number(),
  Quota: Resources.partial().optional().describe("For all pools together"),
  Namespaces: texts.optional().describe("The namespaces that may use the queue. Absent if all may"),
  Pools: z.array(
    z.object({
      Pool: z.string(),
      Used: Resources.describe("Reserved by its tasks"),
      Waiting: Resources,
      WaitingJobs: z.int(),
      UsedShare: share,
      FairShare: share,
    }),
  ),
});
export type QueueView = z.infer<typeof QueueView>;

export const PoolView = z.object({
  Name: z.string(),
  Nodes: z.int(),
  Capacity: Resources.describe("The capacity of the nodes that are connected or hold work"),
  Used: Resources,
  Outside: Resources.describe("What other programs use on those nodes"),
});
export type PoolView = z.infer<typeof PoolView>;

export const QueueListing = z.object({ Items: z.array(QueueView), Pools: z.array(PoolView) });
export type QueueListing = z.infer<typeof QueueListing>;

export const QueueReply = z.object({
  Queue: QueueView,
  Waiting: z.array(JobView).describe("The first 100 of its waiting jobs in each pool, in order"),
});
export type QueueReply = z.infer<typeof QueueReply>;

export const PreemptionReply = z.object({
  Executions: z.int().describe("The number of executions that were preempted"),
});
export type PreemptionReply = z.infer<typeof PreemptionReply>;

export const JobSetStopReply = z.object({ JobIDs: texts.describe("The jobs that were stopped") });
export type JobSetStopReply = z.infer<typeof JobSetStopReply>;

const nodeDurations = z
  .array(z.object({ NodeID: z.string(), Seconds: z.int() }))
  .describe("The longest first");

export const ScalingReply = z.object({
  Items: z.array(
    z.object({
      Pool: z.string(),
      Nodes: z.int(),
      NodesWanted: z
        .int()
        .describe("How many more nodes like the pool's newest one the waiting work needs"),
      Waiting: Resources.describe("The resources that the waiting work requests, within quotas"),
      Idle: nodeDurations,
      Disconnected: nodeDurations,
    }),
  ),
});
export type ScalingReply = z.infer<typeof ScalingReply>;
