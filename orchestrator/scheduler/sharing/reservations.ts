import type { Execution } from "../../../core/model/execution.ts";
import { needsOf, whyFull, whyUnfit } from "../../../core/model/fit.ts";
import type { Allocation, Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning, isPerNode } from "../../../core/model/job-spec.ts";
import { poolOf, queueOf } from "../../../core/model/queue.ts";
import { jobAt } from "../../../core/model/rollout.ts";
import { rankNodes } from "../feasibility/filter-and-rank.ts";
import { type OpenPartition, readyPartitionsOf } from "../job/partitions.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { allocationsOf, countAlike } from "../plan/queue-usage.ts";
import { inQueueOrder } from "../plan/waiting-queue.ts";
import { EPSILON, weightedShareOf } from "./fair-share.ts";
import { placeGang } from "./gang-placement.ts";
import { evict, preemptionReason } from "./preemption.ts";
import { type CapacityAssumptions, TrialPlacement } from "./trial-placement.ts";

/**
 * Small jobs may pass a large one until they alone keep it off a node. It then reserves the node, so it
 * waits for at most one round of them. Returns whether this call reserved the node against `job`.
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
    const allocations = allocationsWithoutOvertakers(draft, first, view);
    if (!allocations.some((allocation) => allocation.nodeId === nodeId)) continue;
    setReservation(draft, first, allocations);
    return true;
  }
  return false;
}

/** Once a job has taken what is free, preempts for the rest, and updates or releases its reservation. */
export function reviewReservation(
  draft: Draft,
  jobId: string,
  { waits }: { waits: boolean },
): void {
  const job = draft.liveJob(jobId);
  const mayPreempt = draft.snapshot.hasPreemptibles;
  if (!job || (!job.claim && !(waits && mayPreempt))) return;
  if (!waits || !draft.takesReservations) {
    setReservation(draft, job, []);
    return;
  }
  const placement = placeWaiting(draft, job, { mayPreempt });
  for (const victim of placement?.victims ?? [])
    evict(draft, victim, preemptionReason(job, victim));
  setReservation(draft, job, placement?.allocations ?? allocationsToKeep(draft, job));
}

/** Where a waiting job would run under the assumptions. A gang is placed whole, and other jobs in part. */
function placeWaiting(
  draft: Draft,
  job: Job,
  assumptions: CapacityAssumptions,
  given?: NodeView[],
): TrialPlacement | undefined {
  if (traitsOf(job.spec).isAllOrNothing)
    return job.gang?.formation ? undefined : placeGang(draft, job, assumptions).placement;
  const placement = new TrialPlacement(draft, job, assumptions);
  // An ops job or a daemon can use a node only for that node's own slot.
  const scope = given && isPerNode(job.spec) && new Set(given.map(({ node }) => node.id));
  const ready = (): OpenPartition[] => readyPartitionsOf(draft, job);
  const partitions = scope ? draft.withinSlots(job.id, scope, ready) : ready();
  if (partitions.length === 0) return undefined;
  const views = isPerNode(job.spec)
    ? partitions.flatMap(({ nodeId = "" }) => draft.node(nodeId) ?? [])
    : (given ?? draft.nodes());
  const { spec } = jobAt(job, partitions[0]?.version ?? job.version);
  const needs = needsOf(spec, spec.Tasks[0]);
  const { resources } = needs;
  const rank = (): NodeView[] => rankNodes(draft, job, views, needs).usable;
  const usable = scope ? draft.withinSlots(job.id, scope, rank) : rank();
  const byId = new Map(usable.map((view) => [view.node.id, view]));
  const nodesFor = ({ nodeId }: OpenPartition): NodeView[] =>
    nodeId === undefined ? [...byId.values()] : [byId.get(nodeId) ?? []].flat();

  for (const partition of partitions) {
    const request = { partition: partition.index, resources, nodes: nodesFor(partition) };
    const isPlaced = placement.place(request, { spreads: false });
    if (!isPlaced && partition.nodeId === undefined) break;
    if (isPlaced && traitsOf(spec).hasReplicas)
      byId.delete(placement.allocations.at(-1)?.nodeId ?? "");
  }
  return placement.allocations.length > 0 ? placement : undefined;
}

/** Where one partition, or a whole gang, would fit without the jobs that have overtaken it. */
function allocationsWithoutOvertakers(draft: Draft, job: Job, view: NodeView): Allocation[] {
  const willEnd = (each: Execution): boolean => hasOvertaken(draft, each, job);
  const allocations = placeWaiting(draft, job, { willEnd }, [view])?.allocations ?? [];
  return traitsOf(job.spec).isAllOrNothing ? allocations : allocations.slice(0, 1);
}

/** A reservation ends once the job has got an execution from it. */
function allocationsToKeep(draft: Draft, job: Job): Allocation[] {
  const { seats: [allocation] = [], sinceSequence = 0 } = job.claim ?? {};
  const view = allocation && draft.node(allocation.nodeId);
  const isServed = draft.executionsOf(job.id).some(({ sequence }) => sequence > sinceSequence);
  return view && !isServed ? allocationsWithoutOvertakers(draft, job, view) : [];
}

/** A job's own size does not count, or a job that is larger than its queue's share would never run. */
function isAhead(draft: Draft, first: Job, job: Job, pool: string): boolean {
  const [ours, theirs] = [queueOf(first.spec), queueOf(job.spec)];
  if (ours === theirs) return inQueueOrder(first, job) < 0;
  return weightedShareOf(draft, ours, pool) < weightedShareOf(draft, theirs, pool) - EPSILON;
}

/** A service never ends, so no job waits for it. */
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
  // A reservation that grows goes to the back, or it would take capacity that a later one has preempted for.
  const sinceSequence = asksNoMore && job.claim ? job.claim.sinceSequence : draft.nextSequence();
  draft.amendJob(job, {
    claim: allocations.length > 0 ? { seats: allocations, sinceSequence } : undefined,
  });
  if (asksNoMore) return;
  // Another job may have counted on this capacity. If so, it must give up the rest of its reservation.
  for (const { nodeId } of allocations)
    for (const { id } of draft.reservingJobsOf(nodeId)) if (id !== job.id) draft.touch(id);
}
