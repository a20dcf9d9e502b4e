import { DunlinError } from "../../core/base/errors.ts";
import { plural } from "../../core/base/messages.ts";
import { sentence } from "../terminal/print.ts";
import { forEachAtOnce } from "./at-once.ts";
import type { PlanItem, PlanStep } from "./plan.ts";
import { titleOf } from "./report.ts";

/** Makes the steps' changes, and notes each in its item. The first failure ends the apply. */
export async function carryOut(steps: PlanStep[]): Promise<void> {
  let failed: PlanItem | undefined;
  const run = async ({ item, apply }: PlanStep): Promise<void> => {
    try {
      Object.assign(item, await apply?.());
      item.Applied = item.Action !== "unchanged" && item.Action !== "skip";
    } catch (error) {
      failed ??= item;
      throw error;
    }
  };
  try {
    for (const batch of batchesOf(steps.filter(({ apply }) => apply)))
      await forEachAtOnce(batch, run);
  } catch (error) {
    if (!(error instanceof DunlinError) || !failed) throw error;
    const made = plural(steps.filter(({ item }) => item.Applied).length, "change");
    throw new DunlinError(
      error.code,
      `Stopped at the ${titleOf(failed)}, after ${made}: ${sentence(error.message)}`,
      // The hint of a conflict says that nothing was changed, which is true only of that job.
      `${error.code === "ResourceInUse" ? "" : `${error.hint} `}Apply again to do the rest.`,
    );
  }
}

function batchesOf(steps: PlanStep[]): PlanStep[][] {
  const batches: PlanStep[][] = [];
  for (const step of steps) {
    const last = batches.at(-1);
    if (step.group && last?.[0]?.group === step.group) last.push(step);
    else batches.push([step]);
  }
  return batches;
}
