import * as z from "zod";
import { texts } from "./common.ts";

const fileSummary = z.object({ Size: z.int(), SHA256: z.string() });
export type FileSummary = z.infer<typeof fileSummary>;

export const DiffItem = z.object({
  Path: z.string(),
  Before: z.unknown().optional(),
  After: z.unknown().optional(),
  File: z
    .object({
      Name: z.string().optional().describe("What the job calls the file"),
      Before: fileSummary.optional(),
      After: fileSummary.optional(),
    })
    .optional()
    .describe("For a file, in place of Before and After"),
  Lines: texts.optional().describe("For a text file or a text of several lines, a unified diff"),
});
export type DiffItem = z.infer<typeof DiffItem>;
