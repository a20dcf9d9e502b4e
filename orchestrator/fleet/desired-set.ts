import { isBidding, isPlaced, refOf } from "../../core/model/execution.ts";
import type { Assignment, Desired } from "../../core/protocol/messages.ts";
import type { Snapshot } from "../scheduler/snapshot.ts";

/** What a node should have, with the specs of whatever it isn't `holding` yet. */
export function desiredSetOf(
  state: Snapshot,
  nodeId: string,
  holding: ReadonlySet<string>,
): Omit<Desired, "revision" | "recalled"> {
  const executions = [...state.executionsOn(nodeId)];
  const assignments = executions.flatMap((execution): Assignment[] => {
    const { id, jobId, taskName, partition } = execution;
    const spec = holding.has(id) ? undefined : state.job(jobId)?.spec;
    return spec ? [{ execution: refOf(execution), taskName, partition, spec }] : [];
  });
  return {
    type: "desired",
    bid: executions.filter(isBidding).map(({ id }) => id),
    run: executions.filter(isPlaced).map(({ id }) => id),
    approved: executions.filter(({ isApproved }) => isApproved).map(({ id }) => id),
    assignments,
    acked: state.node(nodeId)?.reportsAcked ?? 0,
  };
}
