import { parseDuration } from "../../../core/base/duration.ts";
import { type Execution, isLive } from "../../../core/model/execution.ts";
import { type Job, shortId } from "../../../core/model/job.ts";
import { DEFAULT_GRACE_PERIOD, queueOf } from "../../../core/model/queue.ts";
import { stopAndPin } from "../job/pinned-replicas.ts";
import type { Draft } from "../plan/draft.ts";
import type { CauseOf } from "../plan/evaluation.ts";
import { canBeEvicted } from "./victims.ts";

/** The reason is a phrase that follows "Preempted". */
export function preemptionReason({ id, spec }: Job, victim: Execution): string {
  return victim.queue === queueOf(spec)
    ? `for ${shortId(id)}, which has a higher priority`
    : `to give the queue ${queueOf(spec)} its share`;
}

/** A running task keeps its capacity for its grace period. Its job is evaluated again in this plan. */
export function evict(draft: Draft, execution: Execution, reason: string): void {
  const owner = draft.liveJob(execution.jobId);
  // An earlier reservation would put the job first in line for the capacity that it gives up.
  if (owner?.claim) draft.amendJob(owner, { claim: undefined });
  const { GracePeriod = DEFAULT_GRACE_PERIOD } = owner?.spec ?? {};
  const graceMs = execution.run > 0 ? parseDuration(GracePeriod) : 0;
  draft.updateExecution(execution, {
    state: execution.state,
    eviction: { reason, dueSteadyMs: draft.now.steadyMs + graceMs },
    message: `Preempted ${reason}${graceMs > 0 ? `. It has ${GracePeriod} to end` : ""}`,
  });
  draft.touch(execution.jobId, execution.nodeId);
}

/** Preempts a job on request. It goes to the back of its priority, or it would retake its capacity at once. */
export function preemptJob(draft: Draft, { jobId, reason }: CauseOf<"job-preempted">): void {
  const job = draft.liveJob(jobId);
  if (!job) return;
  draft.amendJob(job, { rank: [draft.nextSequence()] });
  for (const execution of draft.executionsOf(jobId).filter(canBeEvicted))
    evict(draft, execution, reason);
}

/** After a job's priority or `Preemptible` changes, waiting jobs may be able to preempt it. */
export function exposeToPreemption(draft: Draft, jobId: string): void {
  if (!draft.liveJob(jobId)?.spec.Preemptible) return;
  for (const { nodeId } of draft.executionsOf(jobId).filter(isLive))
    draft.markCapacityFreed(nodeId);
}

/** Stops the preempted executions whose grace period is over. That is not a failure, and uses no retry. */
export function endEvictions(draft: Draft, jobId: string): void {
  for (const execution of draft.executionsOf(jobId).filter(isLive))
    if (evictionDeadline(execution) <= draft.now.steadyMs)
      stopAndPin(draft, jobId, [execution], preemptedMessage(execution));
}

export function evictionDeadline(execution: Execution): number {
  // A task that has ended in time may still upload its result.
  const isDue = isLive(execution) && execution.state !== "Publishing";
  return (isDue ? execution.eviction?.dueSteadyMs : undefined) ?? Number.POSITIVE_INFINITY;
}

export function preemptedMessage({ eviction }: Execution): string {
  return `Preempted ${eviction?.reason}`;
}
