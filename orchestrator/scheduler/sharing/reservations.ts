import type { Execution } from "../../../core/model/execution.ts";
import { whyFull, whyUnfit } from "../../../core/model/fit.ts";
import type { Allocation, Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning } from "../../../core/model/job-spec.ts";
import { poolOf, queueOf } from "../../../core/model/queue.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { allocationsOf, countAlike } from "../plan/queue-usage.ts";
import { inQueueOrder } from "../plan/waiting-queue.ts";
import { HAIR, standingOf } from "./fair-share.ts";
import { placeWaiting } from "./place-waiting.ts";
import { evict, reasonToDisplace } from "./preemption.ts";

/**
 * Small jobs may pass a large one, until only such jobs keep it off a node. From then on it has a claim
 * there, so it waits for one round of them at most. Says whether `job` must now leave the node alone.
 */
export function yieldsNode(draft: Draft, job: Job, view: NodeView): boolean {
  if (!draft.takesReservations) return false;
  const { info, id: nodeId } = view.node;
  for (const { needs, jobs } of draft.snapshot.waiting.lanes()) {
    const first = draft.liveJob(jobs[0]?.id ?? "");
    if (!first || first.id === job.id || first.claim || !draft.isWaiting(first.id)) continue;
    const isKeptOut = needs.some(
      (each) =>
        (traitsOf(first.spec).isAllOrNothing || whyFull(each.resources, info, view.usage)) &&
        !whyUnfit(each, info),
    );
    if (!isKeptOut || !isAhead(draft, first, job, poolOf(info))) continue;
    const allocations = seatsButForOvertakers(draft, first, view);
    if (!allocations.some((allocation) => allocation.nodeId === nodeId)) continue;
    setReservation(draft, first, allocations);
    return true;
  }
  return false;
}

/** After a job has taken what is free: keeps what it may still hope for, and preempts for the rest. */
export function reviewReservation(
  draft: Draft,
  jobId: string,
  { waits }: { waits: boolean },
): void {
  const job = draft.liveJob(jobId);
  const mayDisplace = draft.snapshot.hasPreemptibles;
  if (!job || (!job.claim && !(waits && mayDisplace))) return;
  if (!waits || !draft.takesReservations) {
    setReservation(draft, job, []);
    return;
  }
  const placement = placeWaiting(draft, job, { mayDisplace });
  for (const victim of placement?.victims ?? [])
    evict(draft, victim, reasonToDisplace(job, victim));
  setReservation(draft, job, placement?.allocations ?? seatsStillHopedFor(draft, job));
}

/** For one partition, or for a whole gang. */
function seatsButForOvertakers(draft: Draft, job: Job, view: NodeView): Allocation[] {
  const isGoing = (each: Execution): boolean => hasOvertaken(draft, each, job);
  const allocations = placeWaiting(draft, job, { isGoing }, [view])?.allocations ?? [];
  return traitsOf(job.spec).isAllOrNothing ? allocations : allocations.slice(0, 1);
}

/** A claim is good for one turn. */
function seatsStillHopedFor(draft: Draft, job: Job): Allocation[] {
  const { seats: [allocation] = [], sinceSequence = 0 } = job.claim ?? {};
  const view = allocation && draft.node(allocation.nodeId);
  const isServed = draft.executionsOf(job.id).some(({ sequence }) => sequence > sinceSequence);
  return view && !isServed ? seatsButForOvertakers(draft, job, view) : [];
}

/** Its own size does not count, or a job that is larger than its queue's share would never run. */
function isAhead(draft: Draft, first: Job, job: Job, pool: string): boolean {
  const [ours, theirs] = [queueOf(first.spec), queueOf(job.spec)];
  if (ours === theirs) return inQueueOrder(first, job) < 0;
  return standingOf(draft, ours, pool) < standingOf(draft, theirs, pool) - HAIR;
}

/** A service never leaves, so it is not waited for. */
function hasOvertaken(draft: Draft, execution: Execution, job: Job): boolean {
  const owner = draft.liveJob(execution.jobId);
  if (!owner || owner.id === job.id || isLongRunning(owner.spec)) return false;
  if (execution.sequence < job.submittedSequence) return false;
  return execution.queue !== queueOf(job.spec) || inQueueOrder(owner, job) > 0;
}

function setReservation(draft: Draft, job: Job, wanted: Allocation[]): void {
  const allocations = wanted.map(({ nodeId, pool, resources }) => ({ nodeId, pool, resources }));
  const held = allocationsOf(job);
  const asksNoMore = allocations.every(
    (allocation) => countAlike(allocations, allocation) <= countAlike(held, allocation),
  );
  if (asksNoMore && allocations.length === held.length) return;
  // One that asks for more goes to the back, or it would take the room that a later one has preempted for.
  const sinceSequence = asksNoMore && job.claim ? job.claim.sinceSequence : draft.nextSequence();
  draft.amendJob(job, {
    claim: allocations.length > 0 ? { seats: allocations, sinceSequence } : undefined,
  });
}
