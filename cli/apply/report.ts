import { DEFAULT_NAMESPACE } from "../../core/model/job-spec.ts";
import { colouredDiff } from "../terminal/diff.ts";
import { type Line, sentence } from "../terminal/print.ts";
import type { Action, PlanItem } from "./plan.ts";

const WORDS: Record<Action, { planned: string; done: string }> = {
  create: { planned: "to create", done: "created" },
  update: { planned: "to update", done: "updated" },
  prune: { planned: "to stop", done: "stopped" },
  forget: { planned: "to forget", done: "forgotten" },
  skip: { planned: "to skip", done: "skipped" },
  unchanged: { planned: "unchanged", done: "unchanged" },
};

export function titleOf({ Kind, Namespace = DEFAULT_NAMESPACE, Name }: PlanItem): string {
  return `${Kind} ${Namespace === DEFAULT_NAMESPACE ? "" : `${Namespace}/`}${Name}`;
}

export function headingOf(item: PlanItem): string {
  const { Action, File, Reason } = item;
  return `${Action} ${titleOf(item)}${File ? ` (${File})` : ""}${Reason ? `: ${sentence(Reason)}` : ""}`;
}

/** A heading and a diff for each item that has something to say. A new job's diff is all of the job. */
export function planLines(items: PlanItem[], { showsNew }: { showsNew: boolean }): Line[] {
  return items
    .filter(({ Action, Reason }) => Action !== "unchanged" || Reason !== undefined)
    .flatMap((item) => [
      headingOf(item),
      ...(item.Action === "create" && !showsNew ? [] : colouredDiff(item.Diff, "    ")),
    ]);
}

export function summaryOf(items: PlanItem[], tense: "planned" | "done"): string {
  const counts = Object.entries(WORDS).flatMap(([action, words]) => {
    const count = items.filter(({ Action }) => Action === action).length;
    return count > 0 ? `${count} ${words[tense]}` : [];
  });
  return sentence(counts.join(", ") || "No jobs and no queues");
}
