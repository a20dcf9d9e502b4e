import * as z from "zod";

export const time = z.string().describe("In ISO 8601");
export const nanoseconds = z.int().describe("Unix time in nanoseconds");
export const texts = z.array(z.string());
export const textsByKey = z.record(z.string(), z.string());
export const failureDetails = textsByKey.describe(
  "After a failure: FailureType, ErrorCode, Hint and Retryable",
);
export const nextToken = z.string().describe("Pass it as next_token. Empty on the last page");

export function listingOf<Item extends z.ZodType>(
  item: Item,
): z.ZodObject<{ Items: z.ZodArray<Item>; NextToken: z.ZodString }> {
  return z.object({ Items: z.array(item), NextToken: nextToken });
}

export interface Listing<Item> {
  Items: Item[];
  NextToken: string;
}

/** The nodes that have the same state for the same reason. */
export interface OutcomeGroup<State extends string = string> {
  State: State;
  Reason: string;
  Count: number;
  NodeIDs: string[];
}

export function summaryOf<State extends string>(
  state: z.ZodType<State>,
): z.ZodType<OutcomeGroup<State>[]> {
  const group = z.object({
    State: state,
    Reason: z.string(),
    Count: z.int(),
    NodeIDs: texts.describe("The first few nodes of the group"),
  });
  return z.array(group).describe("The nodes, grouped by state and reason");
}

export const Empty = z.object({});

export const Resources = z.object({
  CPU: z.number().describe("Cores"),
  Memory: z.number().describe("Bytes"),
  Disk: z.number().describe("Bytes"),
  GPU: z.number(),
  Custom: z.record(z.string(), z.number()).optional().describe("Counts of custom resources"),
});
