import type { ApplyReply, DiffItem } from "../../core/api/replies/index.ts";
import type { FileProblem } from "../input/file-problems.ts";
import type { Origin } from "./definitions.ts";

/** With `forget`, a job that has already ended leaves the apply set. */
export type Action = ApplyReply["Action"] | "prune" | "forget";

/** What happens to one job or queue, as `--output json` shows it. */
export interface PlanItem extends Partial<Origin> {
  Kind: "job" | "queue";
  /** The `Type` of its document. */
  Type?: string;
  Name: string;
  Namespace?: string;
  Action: Action;
  Reason?: string;
  JobID?: string;
  JobVersion?: number;
  Diff: DiffItem[];
  /** Whether this run has made the change. */
  Applied: boolean;
}

export interface PlanStep {
  item: PlanItem;
  /** Neighbouring steps of one group may run at once. A step without a group runs alone. */
  group?: "submit" | "prune";
  /** Makes the change, and returns the fields of the item that it changed. */
  apply?(): Promise<Partial<PlanItem>>;
}

export interface Plan {
  steps: PlanStep[];
  warnings: string[];
  problems: FileProblem[];
}

export function submits({ Action }: Pick<PlanItem, "Action">): boolean {
  return Action === "create" || Action === "update";
}

/** Whether the fleet differs from the files in this item. */
export function differs({ Action }: PlanItem): boolean {
  return Action !== "unchanged" && Action !== "forget";
}

export function jobKey({ Namespace, Name }: { Namespace?: string; Name?: string }): string {
  return `${Namespace}/${Name}`;
}
