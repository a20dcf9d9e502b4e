import * as z from "zod";
import { Resources, texts } from "./common.ts";
import { JobView } from "./jobs.ts";

const share = z.number().describe("From 0 to 1, of the resource of which it is the most");

export const QueueView = z.object({
  Name: z.string(),
  Weight: z.number(),
  Quota: Resources.partial().optional().describe("For all pools together"),
  Namespaces: texts.optional().describe("Those whose jobs may join it. Any, if absent"),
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
  Capacity: Resources.describe("Of the nodes that are connected, or hold work"),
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
  Executions: z.int().describe("Those that were told to leave"),
});
export type PreemptionReply = z.infer<typeof PreemptionReply>;

export const JobSetStopReply = z.object({ JobIDs: texts.describe("Those that were stopped") });
export type JobSetStopReply = z.infer<typeof JobSetStopReply>;

const spells = z
  .array(z.object({ NodeID: z.string(), Seconds: z.int() }))
  .describe("The longest first");

export const ScalingReply = z.object({
  Items: z.array(
    z.object({
      Pool: z.string(),
      Nodes: z.int(),
      NodesWanted: z.int().describe("How many more like its newest node the waiting work needs"),
      Waiting: Resources.describe("What that work asks for, as far as quotas let it"),
      Idle: spells,
      Disconnected: spells,
    }),
  ),
});
export type ScalingReply = z.infer<typeof ScalingReply>;
