import {
  awaitsApproval,
  type Execution,
  type Refusal,
  refusalBy,
} from "../../../core/model/execution.ts";
import type { Draft } from "../plan/draft.ts";
import type { CauseOf } from "../plan/evaluation.ts";

/** An approved bid stays held until its node confirms that it can still run the job. */
export function decideBids(
  draft: Draft,
  { jobId, executionIds, decision }: CauseOf<"bids-decided">,
): void {
  const bids = executionIds.flatMap((id) => draft.execution(jobId, id) ?? []);
  for (const bid of bids.filter(awaitsApproval)) {
    const message = `${bid.nodeId} had its bid approved${decision.reason ? `: ${decision.reason}` : ""}`;
    draft.updateExecution(
      bid,
      decision.approves
        ? { state: "BidHeld", isApproved: true, message }
        : declinedChange(draft, bid, refusalBy(decision)),
    );
  }
}

export function declinedChange(
  draft: Draft,
  execution: Execution,
  refusal: Refusal,
): Partial<Execution> {
  const { nodeId, state } = execution;
  // The node may have changed while the bid was held, and the refusal applies to its current revision.
  const current = state === "BidHeld" ? draft.node(nodeId)?.node.infoRevision : undefined;
  return {
    state: "Declined",
    refusal,
    nodeRevision: current ?? execution.nodeRevision,
    message: `${nodeId} declined: ${refusal.reason}`,
  };
}
