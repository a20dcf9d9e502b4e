import { cancelExecutions } from "../job/lifecycle.ts";
import type { Reconciler } from "../reconcile/reconciler.ts";
import { reconcilerWith } from "../reconcile/slot-rules.ts";

/** An ops job or a daemon that is ending on many nodes has its executions cancelled in a pass. */
export const ending: Reconciler = reconcilerWith({
  advance(draft, { id, ending, message }) {
    cancelExecutions(draft, draft.executionsOf(id), ending?.message ?? message);
    const placement = { unplaced: [], obstacles: [] };
    return { partitions: [], placement, dueMs: [], wantsCapacity: false, runningMessage: message };
  },

  finish: (_draft, { ending }) => ending,
});
