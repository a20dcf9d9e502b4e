import { expect, test } from "vitest";
import { WORST_FIRST } from "../../../core/api/outcome-states.ts";
import { summarise } from "./node-outcomes.ts";

test("a thousand nodes with hundreds of different reasons are summarised in a few lines", () => {
  const rows = Array.from({ length: 1000 }, (_, n) => ({
    NodeID: `pi-${n}`,
    State: n < 700 ? "Completed" : n < 750 ? "Skipped" : "Failed",
    Reason: n < 700 ? "" : n < 750 ? "is disconnected" : `code ${n < 800 ? 1 : n}`,
  }));
  const lines = summarise(rows, WORST_FIRST).map(
    ({ Count, State, Reason, NodeIDs }) => `${Count} ${State} ${Reason} (${NodeIDs.length})`,
  );
  expect(lines).toEqual([
    "50 Failed code 1 (5)",
    ...[800, 801, 802, 803].map((n) => `1 Failed code ${n} (1)`),
    "196 Failed for other reasons (5)",
    "50 Skipped is disconnected (5)",
    "700 Completed  (5)",
  ]);
});
