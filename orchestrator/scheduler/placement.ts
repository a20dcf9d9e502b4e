import { needsOf } from "../../core/model/fit.ts";
import type { Job } from "../../core/model/job.ts";
import type { Resources } from "../../core/model/resources.ts";
import { type Obstacle, surveyNodes } from "./candidates.ts";
import type { Draft, NodeView } from "./draft.ts";
import type { OpenPartition } from "./partitions.ts";

const BIDDERS_PER_PARTITION = 3;

/** A node that has been quiet for longer may have lost its link without anyone noticing yet. */
const FRESH_CONTACT_MS = 5000;

export interface Placement {
  unplaced: OpenPartition[];
  obstacles: Obstacle[];
}

/** Gives partitions to the best nodes, one each per round, until either runs out. */
export function placePartitions(draft: Draft, job: Job, partitions: OpenPartition[]): Placement {
  const [task] = job.spec.Tasks;
  const needs = needsOf(job.spec, task);
  // Only the node knows what is on its disk.
  const nodeDecides = needs.hostPaths !== "none";

  const unplaced = [...partitions];
  while (unplaced.length > 0) {
    const { ranked, obstacles } = surveyNodes(draft, job, needs);
    if (ranked.length === 0) return { unplaced, obstacles };

    const round = unplaced.splice(0, ranked.length);
    const asked = ranked.slice(0, round.length * (nodeDecides ? BIDDERS_PER_PARTITION : 1));
    asked.forEach((view, rank) => {
      // A bid that goes unanswered can be withdrawn; an assignment can't, as it may have started.
      const asksFirst = nodeDecides || (ranked.length > 1 && isQuiet(draft, view));
      const partition = round[rank % round.length] as OpenPartition;
      offer(draft, job, { partition, view, resources: needs.resources, asksFirst });
    });
  }
  return { unplaced, obstacles: [] };
}

function isQuiet({ now }: Draft, { presence }: NodeView): boolean {
  return now.steadyMs - (presence.heardSteadyMs ?? 0) > FRESH_CONTACT_MS;
}

interface Offer {
  partition: OpenPartition;
  view: NodeView;
  resources: Resources;
  asksFirst: boolean;
}

function offer(draft: Draft, job: Job, { partition, view, resources, asksFirst }: Offer): void {
  const { id: nodeId, infoRevision } = view.node;
  draft.addExecution({
    jobId: job.id,
    jobVersion: job.version,
    namespace: job.spec.Namespace,
    taskName: job.spec.Tasks[0].Name,
    partition: partition.index,
    previousId: partition.previousId,
    nodeId,
    nodeRevision: infoRevision,
    resources,
    state: asksFirst ? "AskedForBid" : "Assigned",
    message: asksFirst ? `Asked ${nodeId} for a bid` : `Assigned to ${nodeId}`,
    run: 0,
  });
}
