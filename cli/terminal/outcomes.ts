import type { OutcomeGroup } from "../../orchestrator/api/node-outcomes.ts";
import { table } from "./print.ts";

/** A line for each state and reason, with a few of the nodes that share it. */
export function summaryLines(groups: OutcomeGroup[]): string[] {
  const rows = groups.map(({ Count, State, Reason, NodeIDs }) => {
    const more = Count > NodeIDs.length ? ", …" : "";
    return [
      String(Count),
      State.toLowerCase(),
      `${NodeIDs.join(", ")}${more}${Reason && `: ${Reason}`}`,
    ];
  });
  return table(rows, "  ");
}
