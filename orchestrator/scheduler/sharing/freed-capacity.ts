import { type Needs, whyUnfit, whyUnschedulable } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { queueOf } from "../../../core/model/queue.ts";
import { whyNoCapacity } from "../feasibility/capacity.ts";
import { whyOverQuota } from "../feasibility/quota.ts";
import type { Draft, FreedCapacity, NodeView } from "../plan/draft.ts";
import { type Lane, nodesAwaitedBy } from "../plan/waiting-queue.ts";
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
  const { snapshot } = draft;
  const known = new Map<string, FreedNode | undefined>();
  const freedNode = (nodeId: string): FreedNode | undefined => {
    if (!known.has(nodeId)) {
      const view = draft.node(nodeId);
      const mayPreempt =
        view && snapshot.hasPreemptibles ? preemptionTest(draft, view.node) : undefined;
      known.set(nodeId, view?.presence.connected ? { view, mayPreempt } : undefined);
    }
    return known.get(nodeId);
  };
  return (lane, job) => {
    const awaited = nodesAwaitedBy(lane, snapshot);
    const canUse = (nodeId: string): boolean => {
      const freed = awaited?.has(nodeId) === false ? undefined : freedNode(nodeId);
      if (!freed || lane.notOn?.[nodeId] === freed.view.node.infoRevision) return false;
      return lane.needs.some((needs) => couldRun(draft, job, needs, freed));
    };
    if (nodeIds.some(canUse)) return true;
    const slots = awaited && draft.slotsOf(job.id);
    const isOverQuota = (): boolean =>
      lane.needs.every(({ resources }) => whyOverQuota(draft, job, resources));
    // A slot that waited for its node may now wait for quota. Unless its table says so, freed quota misses it.
    const waitsForNode = (nodeId: string): boolean => {
      const obstacle = slots?.get(nodeId)?.obstacle;
      return obstacle?.final === false && !obstacle.isOverQuota;
    };
    if (slots && nodeIds.some(waitsForNode) && isOverQuota()) return true;
    if (!queues.has(queueOf(job.spec))) return false;
    // Freed quota can be used on any node.
    const onlyByQuota = !snapshot.hasPreemptibles && !job.claim;
    if (onlyByQuota && isOverQuota()) return false;
    if (onlyByQuota && slots) {
      for (const [nodeId] of slots.entries("overQuota")) if (canUse(nodeId)) return true;
      return false;
    }
    for (const nodeId of awaited ?? snapshot.nodeIds()) if (canUse(nodeId)) return true;
    return false;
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
