import { failure } from "../../../core/base/failure.ts";
import {
  awaitsApproval,
  type Execution,
  isBidding,
  type Refusal,
} from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { executionDeadline, totalDeadline } from "../job/deadlines.ts";
import { failExecution, failJob } from "../job/lifecycle.ts";
import { declinedChange } from "../placement/held-bids.ts";
import type { Draft } from "../plan/draft.ts";
import { endEvictions } from "../sharing/preemption.ts";

/** Ends the job, or those of its executions, that are past a deadline. Returns whether the job goes on. */
export function expireOverdue(draft: Draft, job: Job): boolean {
  if (totalDeadline(job) <= draft.now.steadyMs) {
    const { TotalTimeout } = job.spec.Tasks[0].Timeouts;
    const message = `The job did not end within its TotalTimeout of ${TotalTimeout}s`;
    failJob(draft, job, failure("TotalTimeout", message, "Raise Timeouts.TotalTimeout."));
    return false;
  }
  for (const execution of draft.executionsOf(job.id)) {
    const presence = draft.snapshot.presence(execution.nodeId);
    const isOverdue = executionDeadline(job, execution, presence) <= draft.now.steadyMs;
    if (isOverdue) expireExecution(draft, job, execution, presence.connected);
  }
  endEvictions(draft, job.id);
  return true;
}

function expireExecution(draft: Draft, job: Job, execution: Execution, isConnected: boolean): void {
  const { nodeId } = execution;
  if (awaitsApproval(execution) && isConnected) {
    const refusal: Refusal = {
      reason: "was not approved in time",
      temporary: false,
      hasLapsed: true,
    };
    draft.updateExecution(execution, declinedChange(draft, execution, refusal));
    return;
  }
  if (isBidding(execution)) {
    // A disconnection is not a refusal, so the node is asked again as soon as it is back.
    const refusal = isConnected ? { reason: "did not bid in time", temporary: true } : undefined;
    const message = `${nodeId} ${refusal?.reason ?? "was disconnected before it bid"}`;
    draft.updateExecution(execution, { state: "BidRejected", refusal, message });
    return;
  }
  const lost = failure(
    "NodeLost",
    `${nodeId} stayed disconnected for more than ${job.spec.Disconnect.ReplaceAfter}`,
    "To wait longer for a silent node, raise Disconnect.ReplaceAfter or set it to never.",
  );
  failExecution(draft, execution, lost);
}
