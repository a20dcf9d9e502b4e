import type { OutcomeGroup } from "../../orchestrator/api/node-outcomes.ts";
import { table } from "./print.ts";

/** A line for each state and reason, with a few of the nodes that share it. */
export function summaryLines(groups: OutcomeGroup<string>[]): string[] {
  const rows = groups.map(({ Count, State, Reason, NodeIDs }) => {
    const more = Count > NodeIDs.length ? ", …" : "";
    return [
      String(Count),
      wordsOf(State),
      `${NodeIDs.join(", ")}${more}${Reason && `: ${Reason}`}`,
    ];
  });
  return table(rows, "  ");
}

/** `NotNow` is "not now". */
export function wordsOf(state: string): string {
  return state.replace(/\B[A-Z]/g, " $&").toLowerCase();
}
