import { formatBytes } from "../../../core/base/units.ts";
import { memorySqueeze, whyFull } from "../../../core/model/fit.ts";
import { type Job, shortId } from "../../../core/model/job.ts";
import { isPerNode } from "../../../core/model/job-spec.ts";
import { addUsage, type Usage } from "../../../core/model/node.ts";
import { queueOf } from "../../../core/model/queue.ts";
import type { Reservation } from "../../../core/model/resources.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { allocationsOf } from "../plan/queue-usage.ts";

/** Why the node can't give the job this much now. */
export function whyNoCapacity(
  draft: Draft,
  job: Job,
  demand: Reservation,
  view: NodeView,
): string | undefined {
  const { info } = view.node;
  const full = whyFull(demand, info, view.usage);
  if (full) return full;
  const squeezeBytes = memorySqueeze(info, view.presence.vitals);
  if (squeezeBytes > 0 && whyFull(demand, info, usageWith(view, [])))
    return `is short of memory, since other programs use ${formatBytes(view.presence.vitals?.outside?.Memory ?? 0)}`;
  const holders = holdersAhead(draft, job, view);
  return holders[0] && whyFull(demand, info, usageWith(view, holders))
    ? `is reserved for ${shortId(holders[0].id)}`
    : undefined;
}

/**
 * The jobs whose reservations on the node this job must respect. A preemptible job also respects the
 * reservations ahead of those, or it would take their capacity and be preempted again.
 */
export function holdersAhead(draft: Draft, job: Job, { node }: Pick<NodeView, "node">): Job[] {
  const holders = draft.reservingJobsOf(node.id).filter(({ id }) => id !== job.id);
  const ahead = holders.filter((holder) => mustYield(job, holder, node.id));
  if (!job.spec.Preemptible) return ahead;
  return holders.filter((holder) =>
    ahead.some((each) => each === holder || mustYield(each, holder, node.id)),
  );
}

/** The other jobs whose reservations on the node this job may ignore. */
export function holdersPassedBy(draft: Draft, job: Job, view: Pick<NodeView, "node">): Job[] {
  const respected = [job, ...holdersAhead(draft, job, view)].map(({ id }) => id);
  return draft.reservingJobsOf(view.node.id).filter(({ id }) => !respected.includes(id));
}

/** A node's usage, including other programs' memory and these jobs' reservations. */
export function usageWith({ node, presence, usage }: NodeView, holders: Job[]): Usage {
  const Memory = usage.resources.Memory + memorySqueeze(node.info, presence.vitals);
  return holders
    .flatMap(allocationsOf)
    .filter(({ nodeId }) => nodeId === node.id)
    .reduce((sum, { resources }) => addUsage(sum, resources, 1), {
      ...usage,
      resources: { ...usage.resources, Memory },
    });
}

export function outranks(job: Job, other: Job): boolean {
  return queueOf(job.spec) === queueOf(other.spec) && job.spec.Priority > other.spec.Priority;
}

function mustYield(job: Job, holder: Job, nodeId: string): boolean {
  if (holder.id === job.id || outranks(job, holder)) return false;
  // A per-node job has no other node, so it ignores reservations, unless it would only be preempted again.
  if (isPerNode(job.spec) && !job.spec.Preemptible) return false;
  const own = allocationsOf(job).some((allocation) => allocation.nodeId === nodeId)
    ? job.claim
    : undefined;
  return !own || outranks(holder, job) || (holder.claim?.sinceSequence ?? 0) < own.sinceSequence;
}
