import { type Needs, whyUnfit, whyUnschedulable } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { queueOf } from "../../../core/model/queue.ts";
import { whyNoCapacity } from "../feasibility/capacity.ts";
import { whyOverQuota } from "../feasibility/quota.ts";
import type { Draft, FreedCapacity, NodeView } from "../plan/draft.ts";
import type { Lane } from "../plan/waiting-queue.ts";
import { TrialPlacement } from "./trial-placement.ts";
import { preemptionTest } from "./victims.ts";

interface FreedNode {
  view: NodeView;
  mayPreempt: ReturnType<typeof preemptionTest> | undefined;
}

/** Returns a test of whether a lane's first job can use the freed capacity. It holds until the draft changes. */
export function freedCapacityTest(
  draft: Draft,
  { nodeIds, queues }: FreedCapacity,
): (lane: Lane, job: Job) => boolean {
  const freedNodesOf = (ids: Iterable<string>): FreedNode[] =>
    [...ids].flatMap((nodeId) => {
      const view = draft.node(nodeId);
      if (!view?.presence.connected) return [];
      const { hasPreemptibles } = draft.snapshot;
      return { view, mayPreempt: hasPreemptibles ? preemptionTest(draft, view.node) : undefined };
    });
  const own = freedNodesOf(nodeIds);
  let all: FreedNode[] | undefined;
  return (lane, job) => {
    // Freed quota can be used on any node.
    const hasFreedQuota = queues.has(queueOf(job.spec));
    if (hasFreedQuota) all ??= freedNodesOf(draft.snapshot.nodeIds());
    return ((hasFreedQuota && all) || own).some((freed) => {
      const { id, infoRevision } = freed.view.node;
      if (lane.onlyOn?.includes(id) === false || lane.notOn?.[id] === infoRevision) return false;
      return lane.needs.some((needs) => couldRun(draft, job, needs, freed));
    });
  };
}

function couldRun(draft: Draft, job: Job, needs: Needs, { view, mayPreempt }: FreedNode): boolean {
  const { resources } = needs;
  const hasCapacity =
    !whyNoCapacity(draft, job, resources, view) && !whyOverQuota(draft, job, resources);
  if (!hasCapacity && !job.claim && !mayPreempt?.(job, resources)) return false;
  if (whyUnschedulable(needs, view.node.arrangement) || whyUnfit(needs, view.node.info))
    return false;
  const request = { partition: 0, resources, nodes: [view] };
  return (
    hasCapacity ||
    new TrialPlacement(draft, job, { mayPreempt: true }).place(request, { spreads: false })
  );
}
