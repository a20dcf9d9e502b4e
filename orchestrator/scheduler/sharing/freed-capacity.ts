import { type Needs, whyClosed, whyUnfit } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { queueOf } from "../../../core/model/queue.ts";
import { whyNoRoom } from "../feasibility/capacity.ts";
import { whyOverQuota } from "../feasibility/quota.ts";
import type { Draft, NodeView, Openings } from "../plan/draft.ts";
import type { Lane } from "../plan/waiting-queue.ts";
import { Seating } from "./trial-placement.ts";
import { exposureOf } from "./victims.ts";

interface Opening {
  view: NodeView;
  isExposedTo: ReturnType<typeof exposureOf> | undefined;
}

/** Tells whether a lane's first job could run on an opening, if need be by preempting. Good until the draft changes. */
export function usesOf(
  draft: Draft,
  { nodeIds, queues }: Openings,
): (lane: Lane, job: Job) => boolean {
  const openingsOn = (ids: Iterable<string>): Opening[] =>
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
  let all: Opening[] | undefined;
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

function couldRun(draft: Draft, job: Job, needs: Needs, { view, isExposedTo }: Opening): boolean {
  const { resources } = needs;
  const hasRoom = !whyNoRoom(draft, job, resources, view) && !whyOverQuota(draft, job, resources);
  if (!hasRoom && !job.claim && !isExposedTo?.(job, resources)) return false;
  if (whyClosed(needs, view.node.arrangement) || whyUnfit(needs, view.node.info)) return false;
  const wish = { partition: 0, resources, nodes: [view] };
  return hasRoom || new Seating(draft, job, { mayDisplace: true }).seat(wish, { spreads: false });
}
