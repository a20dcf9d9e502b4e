import * as z from "zod";
import { JOB_STATES } from "../../../core/model/job.ts";
import { PROSPECTS } from "../../scheduler/dry-run.ts";
import { SHARE_STATES } from "../../scheduler/rollout-progress.ts";
import { WORST_FIRST } from "../outcome-states.ts";
import { listingOf, summaryOf, texts, time } from "./common.ts";
import { RolloutView } from "./jobs.ts";

/** How a job stands, or would stand, node by node. */

const reason = z.string().describe("Reads on from the node's name, or is a failure's message");

export const NodeOutcome = z.object({
  NodeID: z.string(),
  State: z.enum(WORST_FIRST),
  Reason: reason,
  ExitCode: z.int().optional(),
  ExecutionID: z.string().optional(),
});
export type NodeOutcome = z.infer<typeof NodeOutcome>;

export const OutcomeListing = listingOf(NodeOutcome).extend({
  Summary: summaryOf(NodeOutcome.shape.State),
});
export type OutcomeListing = z.infer<typeof OutcomeListing>;

export const PlanReply = z.object({
  Message: z.string(),
  Summary: summaryOf(z.enum(PROSPECTS)),
  Items: z.array(
    z.object({
      NodeID: z.string(),
      State: z.enum(PROSPECTS),
      Reason: reason,
      Partitions: z.array(z.int()),
      FetchBytes: z.int().optional(),
    }),
  ),
  Warnings: texts,
});
export type PlanReply = z.infer<typeof PlanReply>;

export const ShareView = z.object({
  NodeID: z.string(),
  State: z.enum(SHARE_STATES),
  Reason: reason,
  RunningVersion: z.int().optional(),
});
export type ShareView = z.infer<typeof ShareView>;

export const RolloutReply = listingOf(ShareView).extend({
  Version: z.int(),
  State: z.enum(JOB_STATES).describe("The job's"),
  Message: z.string(),
  Rollout: RolloutView.optional().describe("Absent once it is over"),
  Reverted: z.string().optional(),
  RevertedOnRequest: z.boolean().optional().describe("False if the version before it failed"),
  Summary: summaryOf(ShareView.shape.State),
});
export type RolloutReply = z.infer<typeof RolloutReply>;

const counters = z.object({ Runs: z.int(), Failed: z.int(), Dropped: z.int() });

export const TallyView = counters.extend({
  NodeID: z.string().describe("Empty for a trigger that the orchestrator fires"),
  LastRun: time.optional(),
  NextRun: time.optional(),
  WaitsBecause: z.string().optional(),
  Failures: z.array(z.object({ Time: time, Message: z.string() })),
});
export type TallyView = z.infer<typeof TallyView>;

export const TriggerReply = listingOf(TallyView).extend({ Totals: counters });
export type TriggerReply = z.infer<typeof TriggerReply>;
