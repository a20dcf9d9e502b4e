import * as z from "zod";
import { JOB_STATES } from "../../model/job.ts";
import { DRY_RUN_OUTCOMES } from "../../model/node.ts";
import { SLOT_STATES } from "../../model/rollout.ts";
import { WORST_FIRST } from "../outcome-states.ts";
import { listingOf, summaryOf, texts, time } from "./common.ts";
import { RolloutView } from "./jobs.ts";

/** These replies give a job's actual or predicted state on each node. */

const reason = z.string().describe("A phrase that follows the node's name, or a failure's message");

export const NodeOutcome = z.object({
  NodeID: z.string(),
  State: z.enum(WORST_FIRST),
  Reason: reason,
  ExitCode: z.int().optional(),
  ExecutionID: z.string().optional().describe("The execution that determines State"),
  Addresses: texts.optional().describe("Where that execution listens"),
});
export type NodeOutcome = z.infer<typeof NodeOutcome>;

export const OutcomeListing = listingOf(NodeOutcome).extend({
  Summary: summaryOf(NodeOutcome.shape.State),
});
export type OutcomeListing = z.infer<typeof OutcomeListing>;

export const PlanReply = z.object({
  Message: z.string(),
  Summary: summaryOf(z.enum(DRY_RUN_OUTCOMES)),
  Items: z.array(
    z.object({
      NodeID: z.string(),
      State: z.enum(DRY_RUN_OUTCOMES),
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
  State: z.enum(SLOT_STATES),
  Reason: reason,
  RunningVersion: z.int().optional(),
});
export type ShareView = z.infer<typeof ShareView>;

export const RolloutReply = listingOf(ShareView).extend({
  Version: z.int(),
  State: z.enum(JOB_STATES).describe("The job's state"),
  Message: z.string(),
  Rollout: RolloutView.optional().describe("Absent once the rollout has ended"),
  Reverted: z.string().optional(),
  RevertedOnRequest: z.boolean().optional().describe("False if the version before it failed"),
  Summary: summaryOf(ShareView.shape.State),
});
export type RolloutReply = z.infer<typeof RolloutReply>;

const counters = z.object({ Runs: z.int(), Failed: z.int(), Dropped: z.int() });

export const TallyView = counters.extend({
  NodeID: z.string().describe("Empty for a trigger that the orchestrator fires"),
  RunsPerSecond: z.number().optional().describe("Between a connected node's last two reports"),
  LastRun: time.optional(),
  NextRun: time.optional(),
  WaitsBecause: z.string().optional(),
  Queue: z
    .object({
      Waiting: z.int().describe("Messages that have not been run yet"),
      Unsent: z.int().describe("Output that the broker has not confirmed"),
      Failed: z.int().describe("Messages that are kept to be replayed"),
      Bytes: z.int(),
      OldestAgeSeconds: z
        .int()
        .optional()
        .describe("Of the oldest waiting or unsent message; 0 if there is none"),
    })
    .optional()
    .describe("What the node has on disk for the job"),
  Failures: z.array(z.object({ Time: time, Message: z.string() })),
});
export type TallyView = z.infer<typeof TallyView>;

export const TriggerReply = listingOf(TallyView).extend({ Totals: counters });
export type TriggerReply = z.infer<typeof TriggerReply>;

export const TriggerSample = z.object({
  Time: time,
  RunsPerSecond: z.number().optional(),
  Queued: z.number().optional().describe("Waiting and unsent messages"),
  OldestAgeSeconds: z.int().optional(),
  Failed: z.number().describe("Since the sample before"),
  Dropped: z.number().describe("Since the sample before"),
});
export type TriggerSample = z.infer<typeof TriggerSample>;

export const TriggerHistoryReply = z.object({ Items: z.array(TriggerSample) });
export type TriggerHistoryReply = z.infer<typeof TriggerHistoryReply>;

export const FailedMessageView = z.object({
  NodeID: z.string(),
  Time: time.describe("When it arrived, by the node's clock"),
  JobVersion: z.int(),
  Reason: z.string(),
  IsOutput: z.boolean().describe("True for output that its destination refused"),
  Topic: z.string(),
  Size: z.int().describe("The size of the whole payload, in bytes"),
  Payload: z.string().describe("The payload's first 64 KiB, in base64"),
  Text: z.string().optional().describe("Payload as text, if it is UTF-8"),
});
export type FailedMessageView = z.infer<typeof FailedMessageView>;

const missing = z
  .array(z.object({ NodeID: z.string(), Reason: z.string() }))
  .describe("The nodes that could not be asked");
export type Missing = z.infer<typeof missing>;

export const FailedMessagesReply = listingOf(FailedMessageView).extend({ Missing: missing });
export type FailedMessagesReply = z.infer<typeof FailedMessagesReply>;

export const FailedChangeReply = z.object({
  Items: z.array(z.object({ NodeID: z.string(), Messages: z.int() })),
  Missing: missing,
});
export type FailedChangeReply = z.infer<typeof FailedChangeReply>;

export const StateView = z.object({
  NodeID: z.string(),
  State: z.unknown().describe("The handler's state, with the job's secrets masked"),
  Text: z.string().describe("State as JSON text, in which large integers keep all their digits"),
});
export type StateView = z.infer<typeof StateView>;

export const StatesReply = listingOf(StateView).extend({ Missing: missing });
export type StatesReply = z.infer<typeof StatesReply>;

export const StateResetReply = z.object({
  Items: z.array(z.object({ NodeID: z.string() })).describe("The nodes whose state is reset"),
  Missing: missing,
});
export type StateResetReply = z.infer<typeof StateResetReply>;
