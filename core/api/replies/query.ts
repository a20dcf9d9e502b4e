import * as z from "zod";
import type { SqlValue } from "../../model/task/engines/sql.ts";
import { texts } from "./common.ts";

const value: z.ZodType<SqlValue> = z.union([
  z.null(),
  z.number(),
  z.string(),
  z.object({ Integer: z.string().describe("An integer beyond 2^53, in decimal") }),
  z.object({ Real: z.enum(["Infinity", "-Infinity"]) }),
  z.object({ Blob: z.string().describe("In base64") }),
]);

export const QueryReply = z.object({
  JobID: z.string().describe("The ops job that ran the query on the nodes"),
  Columns: texts.describe("Empty if no node answered"),
  Rows: z.array(z.array(value)),
  Answered: texts.describe("The nodes whose rows are in the answer"),
  Missing: z
    .array(z.object({ Node: z.string(), Reason: z.string() }))
    .describe("The other nodes that the query was for"),
  Unreadable: z
    .object({
      Count: z.number(),
      Examples: z.array(
        z.object({ Node: z.string(), File: z.string(), Line: z.number(), Reason: z.string() }),
      ),
    })
    .describe("The rows in the nodes' files that could not be read, and the first few of them"),
});
export type QueryReply = z.infer<typeof QueryReply>;
