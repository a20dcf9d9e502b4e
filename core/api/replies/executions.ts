import * as z from "zod";
import { EXECUTION_STATES, TASK_END_STATES } from "../../model/execution.ts";
import { failureDetails, listingOf, nanoseconds, Resources, texts } from "./common.ts";

const spec = z.object({ Type: z.string(), Params: z.unknown() });

export const EgressView = z.object({
  Hosts: z.array(
    z.object({
      Host: z.string(),
      Connections: z.int(),
      Denials: z.int(),
      SentBytes: z.int(),
      ReceivedBytes: z.int(),
      Remedy: z.string().optional().describe("What would let a denied request through"),
    }),
  ),
  Unlisted: z
    .object({ Connections: z.int(), Denials: z.int() })
    .describe("Totals for the hosts that did not fit in the list"),
});
export type EgressView = z.infer<typeof EgressView>;

export const RunOutputView = z.object({
  Stdout: z.string(),
  StdoutTruncated: z.boolean(),
  stderr: z.string(),
  StderrTruncated: z.boolean(),
  ExitCode: z.int().describe("-1 if the task did not exit by itself"),
  ErrorMsg: z.string(),
});
export type RunOutputView = z.infer<typeof RunOutputView>;

const fileWarnings = z
  .string()
  .optional()
  .describe(
    "Which files of its inputs or its result were left out, renamed or not deleted, and why",
  );

export const ExecutionView = z.object({
  ID: z.string(),
  Namespace: z.string(),
  EvalID: z.string(),
  Name: z.string().describe("The task's name"),
  NodeID: z.string(),
  JobID: z.string(),
  JobVersion: z.int(),
  PartitionIndex: z.int(),
  Run: z.int().describe("How many times the execution has started"),
  AllocatedResources: z.object({ Tasks: z.record(z.string(), Resources) }),
  DesiredState: z.object({ StateType: z.int() }),
  ComputeState: z.object({
    StateType: z.int().describe("Bacalhau's number for the state"),
    Name: z.enum(EXECUTION_STATES),
    Message: z.string(),
    Details: failureDetails.optional(),
  }),
  PublishedResult: spec,
  BidFetchBytes: z.int().optional().describe("The bytes to fetch, as estimated in the bid"),
  Inputs: z
    .object({ FetchedBytes: z.int(), LocalBytes: z.int(), StagingMs: z.number() })
    .optional(),
  Image: z
    .object({
      Name: z.string(),
      ID: z.string().describe("Docker's ID for the image on that node"),
      Digest: z.string().optional().describe("Absent if it did not come from a registry"),
    })
    .optional()
    .describe("The image that its container runs"),
  Endpoints: z
    .array(z.object({ Name: z.string(), Addresses: texts }))
    .optional()
    .describe("Present while the execution runs"),
  Egress: EgressView.optional(),
  FileWarnings: fileWarnings,
  RunOutput: RunOutputView.nullable(),
  Tasks: z
    .array(
      z.object({ Name: z.string(), State: z.enum(TASK_END_STATES), ExitCode: z.int().optional() }),
    )
    .optional()
    .describe("How each task ended, in a job with several. RunOutput is the main task's"),
  PreviousExecution: z.string(),
  FiredBy: z.string().optional().describe("The execution whose trigger started it"),
  Revision: z.int(),
  CreateTime: nanoseconds,
  ModifyTime: nanoseconds,
});
export type ExecutionView = z.infer<typeof ExecutionView>;

export const ExecutionListing = listingOf(ExecutionView);

export const ResultView = spec.extend({
  ExecutionID: z.string(),
  NodeID: z.string(),
  PartitionIndex: z.int(),
  JobID: z.string().describe("For a cron job or a workflow, the child job's ID"),
  Directory: z
    .string()
    .optional()
    .describe("For a workflow, its step and node, such as filter/pi-7"),
  JobVersion: z.int(),
  Time: z.string().describe("When a triggered run was due, or another run was placed, in ISO 8601"),
  State: z.enum(EXECUTION_STATES).describe("The execution's state. A failed task still publishes"),
  Undownloaded: z
    .literal(true)
    .optional()
    .describe("The result may be the only copy of its files, so it is kept until it is downloaded"),
  FileWarnings: fileWarnings,
});
export type ResultView = z.infer<typeof ResultView>;

export const ResultListing = listingOf(ResultView);

export const DecisionReply = z.object({
  Items: z.array(z.object({ ExecutionID: z.string(), NodeID: z.string() })),
});
export type DecisionReply = z.infer<typeof DecisionReply>;

/** A job's results that may be the only copy of their files. */
export const UndownloadedView = z.object({
  JobID: z.string(),
  Name: z.string(),
  Namespace: z.string(),
  Count: z.int(),
  Size: z.int().describe("The total size of the archives, in bytes"),
});
export type UndownloadedView = z.infer<typeof UndownloadedView>;

export const UndownloadedListing = listingOf(UndownloadedView);
