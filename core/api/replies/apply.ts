import * as z from "zod";
import { JOB_STATES } from "../../model/job.ts";
import { listingOf, texts } from "./common.ts";
import { DiffItem } from "./diff.ts";

export const ApplyReply = z.object({
  Action: z
    .enum(["create", "update", "unchanged", "skip"])
    .describe("With skip, the stored job differs from the given one, and is left as it is"),
  Reason: z.string().optional(),
  JobID: z.string().optional(),
  JobVersion: z.int().describe("The latest version of the name, or 0 if no job has it"),
  IsRecorded: z.boolean().describe("Whether the job is on record as applied in this form and set"),
  Items: z.array(DiffItem).describe("For a dry run, how the stored job differs"),
  Warnings: texts,
});
export type ApplyReply = z.infer<typeof ApplyReply>;

export const AppliedJobView = z.object({
  Namespace: z.string(),
  Name: z.string(),
  JobID: z.string().optional().describe("Absent once retention has removed the job"),
  JobVersion: z.int(),
  State: z.enum(JOB_STATES).optional(),
});
export type AppliedJobView = z.infer<typeof AppliedJobView>;

export const AppliedJobListing = listingOf(AppliedJobView);
