import type * as z from "zod";
import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";
import { parseBytes, parseCpu, tidyAmount } from "../../base/units.ts";
import { boundedList, fields, integer, reading, text } from "./fields.ts";
import { namespaceSchema } from "./job-schema.ts";
import { customCounts } from "./resources-schema.ts";

const WEIGHTS = { min: 0.001, max: 1_000_000 };

const amount = (parse: (typed: string) => number): z.ZodType<number | undefined> =>
  text(64).transform(reading(parse)).optional();

export const QUEUE_FIELDS = {
  Weight: amount(parseWeight).describe(
    "Under load, shares are in proportion to these; 1 by default",
  ),
  Quota: fields({
    CPU: amount(parseCpu),
    Memory: amount(parseBytes),
    Disk: amount(parseBytes),
    GPU: integer(0, 1_000_000).optional(),
    Custom: customCounts(0).optional(),
  })
    .optional()
    .describe("Replaces the whole quota. An empty one lifts it"),
  Namespaces: boundedList(namespaceSchema, 0, 64)
    .optional()
    .describe("The namespaces that may use the queue. An empty list admits all"),
};

function parseWeight(typed: string): number {
  const weight = Number(tidyAmount(typed));
  if (weight >= WEIGHTS.min && weight <= WEIGHTS.max) return weight;
  throw invalid(
    `${quote(typed)} is not a weight`,
    `Write a number from ${WEIGHTS.min} to ${WEIGHTS.max}, like 2. To hold a queue's jobs back, give it a quota of 0 CPU.`,
  );
}
