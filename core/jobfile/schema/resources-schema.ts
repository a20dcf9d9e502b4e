import type * as z from "zod";
import { MiB, parseBytes, parseCpu, tidyAmount } from "../../base/units.ts";
import { GPU_VENDORS } from "../../model/gpus.ts";
import {
  type Counts,
  CUSTOM_COUNT_MAX,
  CUSTOM_KINDS_MAX,
  CUSTOM_NAME,
  CUSTOM_NAME_HINT,
} from "../../model/resources.ts";
import type { Task } from "../../model/task/task.ts";
import { addProblem, fields, integer, matching, oneOf, reading, text, textMap } from "./fields.ts";

/** An amount, which keeps the unit that it was typed in. Zero means unset, as in Bacalhau. */
function amount(parse: (text: string) => number): z.ZodType<string | undefined> {
  return text(64)
    .transform(reading((typed) => (parse(typed) > 0 ? tidyAmount(typed) : undefined)))
    .optional();
}

/** Counts of custom resources, by their names in lower case. Those below `least` are left out. */
export function customCounts(least: number): z.ZodType<Counts | undefined> {
  const counts = textMap(CUSTOM_NAME, CUSTOM_NAME_HINT, integer(0, CUSTOM_COUNT_MAX));
  return counts.transform((typed, context) => {
    const named = Object.entries(typed).map(
      ([name, count]) => [name.toLowerCase(), count] as const,
    );
    if (new Map(named).size < named.length)
      return addProblem(context, "names a resource twice", "Case is ignored, so keep one of them.");
    if (named.length > CUSTOM_KINDS_MAX)
      return addProblem(context, `has more than ${CUSTOM_KINDS_MAX} resources`, "Use fewer.");
    const kept = named.filter(([, count]) => count >= least).sort(([a], [b]) => (a < b ? -1 : 1));
    return kept.length > 0 ? Object.fromEntries(kept) : undefined;
  });
}

/** The engine fills in a missing `CPU` or `Memory`. */
export const resourcesSchema: z.ZodType<Partial<Task["Resources"]>> = fields({
  CPU: amount(parseCpu).describe("Such as 0.5 or 500m"),
  Memory: amount(parseBytes).describe("Reserved, and the limit; such as 128MiB"),
  Disk: amount(parseBytes).describe("Reserved, and the limit; such as 2GiB"),
  GPU: integer(0, 1024).optional().describe("The number of GPUs, for a container"),
  GPUVendor: oneOf([...GPU_VENDORS, "AMD/ATI"])
    .optional()
    .describe("Each GPU must be by this vendor"),
  GPUModel: matching(
    /^(?=.*[a-z\d])[ -~]{1,64}$/i,
    "a GPU's model",
    "Write it like T4 or RTX 4090.",
  )
    .optional()
    .describe("Whole words of each GPU's name, such as T4"),
  GPUMemory: amount(parseBytes).describe("The least memory of each GPU, such as 8GiB"),
  Custom: customCounts(1)
    .optional()
    .describe("Counts of what agents offer with --resource, such as {tpu: 1}"),
}).transform(({ GPU, GPUVendor, GPUModel, GPUMemory, Custom, ...others }, context) => {
  const filter = {
    ...(GPUVendor && { GPUVendor: GPUVendor === "AMD/ATI" ? ("AMD" as const) : GPUVendor }),
    ...(GPUModel && { GPUModel }),
    ...(GPUMemory && { GPUMemory }),
  };
  const [filtered] = Object.keys(filter);
  if (filtered && GPU === 0)
    addProblem(context, "is for a task with a GPU", "Leave it out, or set GPU to 1.", [filtered]);
  if (GPUMemory && parseBytes(GPUMemory) < MiB)
    addProblem(context, "is too little", "Write it with its unit, like 8GiB.", ["GPUMemory"]);
  const count = GPU ?? (filtered ? 1 : 0);
  return {
    ...others,
    GPU: count > 0 ? String(count) : undefined,
    ...filter,
    ...(Custom && { Custom }),
  };
});
