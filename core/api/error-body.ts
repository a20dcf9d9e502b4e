import * as z from "zod";
import { ERROR_CODES } from "../base/errors.ts";

export const ErrorBody = z.object({
  Status: z.int(),
  Code: z.enum(ERROR_CODES),
  Message: z.string(),
  Hint: z.string().describe("How to fix the problem"),
  Line: z.int().optional().describe("The line of the first error in the body, from 1"),
  Column: z.int().optional(),
  Retryable: z.boolean(),
  Component: z.string(),
  RequestID: z.string(),
});
export type ErrorBody = z.infer<typeof ErrorBody>;
