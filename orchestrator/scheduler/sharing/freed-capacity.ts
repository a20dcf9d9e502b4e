import { type Needs, whyClosed, whyUnfit } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { queueOf } from "../../../core/model/queue.ts";
import { whyNoCapacity } from "../feasibility/capacity.ts";
import { whyOverQuota } from "../feasibility/quota.ts";
import type { Draft, FreedCapacity, NodeView } from "../plan/draft.ts";
import type { Lane } from "../plan/waiting-queue.ts";
import { TrialPlacement } from "./trial-placement.ts";
import { exposureOf } from "./victims.ts";

interface FreedNode {
  view: NodeView;
  isExposedTo: ReturnType<typeof exposureOf> | undefined;
}

/** Tells whether a lane's first job could run on an opening, if need be by preempting. Good until the draft changes. */
export function usesOf(
  draft: Draft,
  { nodeIds, queues }: FreedCapacity,
): (lane: Lane, job: Job) => boolean {
  const openingsOn = (ids: Iterable<string>): FreedNode[] =>
    [...ids].flatMap((nodeId) => {
      const view = draft.node(nodeId);
      if (!view?.presence.connected) return [];
      return [
        {
          view,
          isExposedTo: draft.snapshot.hasPreemptibles ? exposureOf(draft, view.node) : undefined,
        },
      ];
    });
  const own = openingsOn(nodeIds);
  let all: FreedNode[] | undefined;
  return (lane, job) => {
    // Room under a quota is of use on any node.
    const isRelieved = queues.has(queueOf(job.spec));
    if (isRelieved) all ??= openingsOn(draft.snapshot.nodeIds());
    return ((isRelieved && all) || own).some((opening) => {
      const { id, infoRevision } = opening.view.node;
      if (lane.onlyOn?.includes(id) === false || lane.notOn?.[id] === infoRevision) return false;
      return lane.needs.some((needs) => couldRun(draft, job, needs, opening));
    });
  };
}

function couldRun(draft: Draft, job: Job, needs: Needs, { view, isExposedTo }: FreedNode): boolean {
  const { resources } = needs;
  const hasRoom =
    !whyNoCapacity(draft, job, resources, view) && !whyOverQuota(draft, job, resources);
  if (!hasRoom && !job.claim && !isExposedTo?.(job, resources)) return false;
  if (whyClosed(needs, view.node.arrangement) || whyUnfit(needs, view.node.info)) return false;
  const request = { partition: 0, resources, nodes: [view] };
  return (
    hasRoom ||
    new TrialPlacement(draft, job, { mayDisplace: true }).place(request, { spreads: false })
  );
}
