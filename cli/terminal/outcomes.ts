import type { OutcomeGroup } from "../../core/api/replies/index.ts";
import { escapeControlChars } from "../../core/base/escape-controls.ts";
import type { Line } from "./print.ts";
import { bar, showStatus } from "./status-line.ts";
import { table } from "./table.ts";

/** A line for each state and reason, with a few of the nodes that share it. */
export function summaryLines(groups: OutcomeGroup<string>[]): Line[] {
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

/** Turns `NotNow` into "not now". */
export function wordsOf(state: string): string {
  return state.replace(/\B[A-Z]/g, " $&").toLowerCase();
}

/** Shows on a terminal how many nodes have left the states in `pending`. */
export function showNodeProgress(groups: OutcomeGroup<string>[], pending: string[]): void {
  const counts = new Map<string, number>();
  for (const { State, Count } of groups) counts.set(State, (counts.get(State) ?? 0) + Count);
  const total = groups.reduce((sum, { Count }) => sum + Count, 0);
  const done = pending.reduce((left, state) => left - (counts.get(state) ?? 0), total);
  const parts = [...counts].map(
    ([state, count]) => `${count} ${escapeControlChars(wordsOf(state))}`,
  );
  showStatus(`${bar(done, total)} ${done} of ${total} nodes: ${parts.join(", ")}`);
}
