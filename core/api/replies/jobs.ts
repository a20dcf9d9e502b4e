import * as z from "zod";
import { jobFields } from "../../jobfile/schema/job-schema.ts";
import { JOB_STATES } from "../../model/job.ts";
import type { JobSpec } from "../../model/job-spec.ts";
import { STEP_STATES } from "../../model/workflow.ts";
import { ErrorBody } from "../error-body.ts";
import { failureDetails, listingOf, nanoseconds, texts, textsByKey, time } from "./common.ts";
import { DiffItem } from "./diff.ts";
import { ExecutionView } from "./executions.ts";

/** A spec with its defaults filled in is still a valid submission, so both share one schema. */
const jobSpec = jobFields as z.ZodType<JobSpec>;

export const RolloutView = z.object({
  Phase: z.enum(["Canary", "Waves", "Monitoring"]),
  StableVersion: z.int(),
  PausedBecause: z.string().optional(),
  WaitsBecause: z.string().optional().describe("Why its trigger has not proved the version yet"),
  MonitoredUntil: z.iso.datetime().optional().describe("Until then, a failure still reverts it"),
});
export type RolloutView = z.infer<typeof RolloutView>;

export const StepRunView = z.object({
  Step: z.string(),
  Values: textsByKey.optional().describe("The run's combination of the step's Matrix"),
  State: z.enum(STEP_STATES),
  Message: z.string(),
  JobID: z.string().optional().describe("The job that runs it, once it has started"),
});
export type StepRunView = z.infer<typeof StepRunView>;

export const JobView = jobSpec.and(
  z.object({
    ID: z.string(),
    Name: z.string(),
    State: z.object({
      StateType: z.enum(JOB_STATES),
      Message: z.string(),
      Details: failureDetails.optional(),
    }),
    Rollout: RolloutView.optional().describe("Present during a rollout"),
    Warnings: texts.optional().describe("Problems that have not failed the job"),
    Position: z.int().optional().describe("A waiting job's position in its queue and pool, from 1"),
    StepRuns: z.array(StepRunView).optional().describe("For a workflow, except in a list of jobs"),
    Version: z.int(),
    Revision: z.int(),
    CreateTime: nanoseconds,
    ModifyTime: nanoseconds,
  }),
);
export type JobView = z.infer<typeof JobView>;

export const JobListing = listingOf(JobView);

export const EventView = z.object({
  SeqNum: z.int(),
  Type: z.enum(["JobLevel", "ExecutionLevel"]),
  JobID: z.string(),
  JobVersion: z.int(),
  ExecutionID: z.string().optional(),
  Time: time,
  By: z.string().optional().describe("Who made the change, unless it followed from another"),
  Event: z.object({ Message: z.string(), Topic: z.string(), Timestamp: time, Details: textsByKey }),
});
export type EventView = z.infer<typeof EventView>;

export const HistoryListing = listingOf(EventView);

export const JobReply = z.object({
  Job: JobView,
  Executions: z.object({ Items: z.array(ExecutionView) }).optional(),
  History: z.object({ Items: z.array(EventView) }).optional(),
});
export type JobReply = z.infer<typeof JobReply>;

export const SubmitReply = z.object({
  JobID: z.string(),
  JobVersion: z.int(),
  EvaluationID: z.string().describe("Empty if there was nothing to do"),
  Warnings: texts,
  Changes: texts.optional().describe("For a name that was in use, the fields that differ"),
  NodesTouched: z.int().optional(),
  ...JobReply.partial().shape,
});
export type SubmitReply = z.infer<typeof SubmitReply>;

export const BatchItem = z.union([
  SubmitReply.omit({ Job: true, Executions: true, History: true }),
  z.object({ Error: ErrorBody }),
]);
export type BatchItem = z.infer<typeof BatchItem>;

export const BatchReply = z.object({
  Accepted: z.int(),
  Refused: z.int(),
  Items: z.array(BatchItem).describe("The answer for each job, in the order of the request"),
});
export type BatchReply = z.infer<typeof BatchReply>;

export const ValidationReply = z.object({
  Job: jobSpec,
  Warnings: texts,
  Files: texts.optional().describe("The uploads that the job names"),
  Replaces: JobView.optional().describe("The stored job that has the same name"),
});
export type ValidationReply = z.infer<typeof ValidationReply>;

export const ComparisonReply = z.object({
  Diff: z.string().describe("The items as lines of text. Empty if nothing would change"),
  Items: z.array(DiffItem),
  Warnings: texts,
});
export type ComparisonReply = z.infer<typeof ComparisonReply>;

export const StopReply = z.object({
  EvaluationID: z.string().describe("Empty if it was stopped already"),
});

export const VersionView = JobView.and(
  z.object({
    Changes: texts
      .optional()
      .describe("The fields that differ from the version before it, if that is still stored"),
    Reverted: z.string().optional(),
    RevertedFrom: z.int().optional().describe("The version that this one reverted"),
  }),
);
export type VersionView = z.infer<typeof VersionView>;

export const VersionListing = listingOf(VersionView);

export const DiffReply = z.object({
  From: z.int(),
  To: z.int(),
  Items: z.array(DiffItem),
});
export type DiffReply = z.infer<typeof DiffReply>;
