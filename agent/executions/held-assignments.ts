import type { Store } from "../../core/platform/store.ts";
import { type Assignment, assignmentFor, tasksOf } from "../../core/protocol/messages.ts";
import { keys } from "../store/layout.ts";
import type { ExecutionRecord } from "./records.ts";

/** The assignments that the node runs, may start without a link, or may go back to, once for each task. */
export async function heldAssignments(store: Store): Promise<Assignment[]> {
  const stored = await store.list<ExecutionRecord>({ prefix: keys.execution() });
  const held = stored.flatMap(({ value: record }) => {
    if (record.phase === "done" || record.phase === "delivering") return [];
    return "fallback" in record && record.fallback
      ? [record.assignment, record.fallback]
      : [record.assignment];
  });
  return held.flatMap((each) => tasksOf(each).map((task) => assignmentFor(each, task)));
}
