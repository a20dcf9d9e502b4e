import { scheduledAfter } from "../../../core/model/cron.ts";
import { isPlaced } from "../../../core/model/execution.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isCron, NO_TRIGGER_STATS, type TriggerStats } from "../../../core/model/trigger.ts";
import type { Disconnections } from "../../fleet/disconnections.ts";
import type { Snapshot } from "../../scheduler/plan/snapshot.ts";

/** A trigger's counters by node. `disconnections` supplies them for nodes that are offline since startup. */
export function triggerStatsOf(
  state: Snapshot,
  { id, spec, cron, state: jobState }: Job,
  wallMs: number,
  disconnections?: Disconnections,
): Map<string, TriggerStats> {
  if (traitsOf(spec).hasChildren && isCron(spec.Trigger)) {
    const nextRunAtMs = hasEnded(jobState) ? undefined : scheduledAfter(spec.Trigger, wallMs);
    return new Map([["", { ...(cron?.tally ?? NO_TRIGGER_STATS), nextRunAtMs }]]);
  }
  const triggerStatsOn = (nodeId: string): TriggerStats | undefined => {
    const keyId = state.node(nodeId)?.keyId ?? "";
    const vitals = state.presence(nodeId).vitals ?? disconnections?.of(keyId).ending?.vitals;
    return vitals?.tallies?.[id];
  };
  // A node that is between two executions keeps its counts, so that the totals do not go down.
  const nodeIds = [...state.executionsOf(id)]
    .filter((execution) => isPlaced(execution) || triggerStatsOn(execution.nodeId))
    .map(({ nodeId }) => nodeId);
  return new Map(
    nodeIds.sort().map((nodeId) => [nodeId, triggerStatsOn(nodeId) ?? NO_TRIGGER_STATS]),
  );
}

export function wholeSeconds(ms: number | undefined): number | undefined {
  return ms === undefined ? undefined : Math.floor(ms / 1000);
}
