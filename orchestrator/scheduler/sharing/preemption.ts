import { parseDuration } from "../../../core/base/duration.ts";
import { type Execution, isLive } from "../../../core/model/execution.ts";
import { type Job, shortId } from "../../../core/model/job.ts";
import { DEFAULT_GRACE_PERIOD, queueOf } from "../../../core/model/queue.ts";
import { stopInPlace } from "../job/pinned-replicas.ts";
import type { Draft } from "../plan/draft.ts";
import type { Cause } from "../plan/evaluation.ts";
import { canBeEvicted } from "./victims.ts";

/** Each reads on from "Preempted". */
export function reasonToDisplace({ id, spec }: Job, victim: Execution): string {
  return victim.queue === queueOf(spec)
    ? `for ${shortId(id)}, which has a higher priority`
    : `to give the queue ${queueOf(spec)} its share`;
}

/** A task that runs keeps its room for its grace period. Its job is looked at again in this plan. */
export function evict(draft: Draft, execution: Execution, reason: string): void {
  const owner = draft.liveJob(execution.jobId);
  // With an earlier claim, it would be first in line for the room that it gives up.
  if (owner?.claim) draft.amendJob(owner, { claim: undefined });
  const { GracePeriod = DEFAULT_GRACE_PERIOD } = owner?.spec ?? {};
  const graceMs = execution.run > 0 ? parseDuration(GracePeriod) : 0;
  draft.updateExecution(execution, {
    state: execution.state,
    eviction: { reason, dueSteadyMs: draft.now.steadyMs + graceMs },
    message: `Preempted ${reason}${graceMs > 0 ? `. It has ${GracePeriod} to end` : ""}`,
  });
  draft.touch(execution.jobId);
}

/** An operator's word. The job goes to the back of its priority, or it would take its room straight back. */
export function preemptJob(
  draft: Draft,
  { jobId, reason }: Extract<Cause, { type: "job-preempted" }>,
): void {
  const job = draft.liveJob(jobId);
  if (!job) return;
  draft.amendJob(job, { rank: [draft.nextSequence()] });
  for (const execution of draft.executionsOf(jobId).filter(canBeEvicted))
    evict(draft, execution, reason);
}

/** For when a job's priority or its being preemptible changes: those that wait may now displace it. */
export function exposeToPreemption(draft: Draft, jobId: string): void {
  if (!draft.liveJob(jobId)?.spec.Preemptible) return;
  for (const { nodeId } of draft.executionsOf(jobId).filter(isLive))
    draft.markCapacityFreed(nodeId);
}

/** Stops what has had its grace. That is no failure, so it spends no retry. */
export function endEvictions(draft: Draft, jobId: string): void {
  for (const execution of draft.executionsOf(jobId).filter(isLive))
    if (evictionDeadline(execution) <= draft.now.steadyMs)
      stopInPlace(draft, jobId, [execution], preemptedMessage(execution));
}

export function evictionDeadline(execution: Execution): number {
  // One that has ended in time is left to deliver its result.
  const isDue = isLive(execution) && execution.state !== "Publishing";
  return (isDue ? execution.eviction?.dueSteadyMs : undefined) ?? Number.POSITIVE_INFINITY;
}

export function preemptedMessage({ eviction }: Execution): string {
  return `Preempted ${eviction?.reason}`;
}
