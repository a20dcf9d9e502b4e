import * as z from "zod";
import { listingOf } from "./common.ts";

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
