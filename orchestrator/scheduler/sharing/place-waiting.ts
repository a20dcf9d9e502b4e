import { needsOf } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { jobAt } from "../../../core/model/rollout.ts";
import { surveyNodes } from "../feasibility/filter-and-rank.ts";
import { type OpenPartition, readyPartitionsOf } from "../job/partitions.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { seatGang } from "./gang-placement.ts";
import { type Outlook, Seating } from "./trial-placement.ts";

/** Where a waiting job would go, given that outlook: a gang whole or not at all, and any other as far as it fits. */
export function seatWaiting(
  draft: Draft,
  job: Job,
  outlook: Outlook,
  views: NodeView[] = draft.nodes(),
): Seating | undefined {
  if (job.spec.Gang) return job.gang?.formation ? undefined : seatGang(draft, job, outlook).seating;
  const seating = new Seating(draft, job, outlook);
  const partitions = readyPartitionsOf(draft, job);
  const { spec } = jobAt(job, partitions[0]?.version ?? job.version);
  const needs = needsOf(spec, spec.Tasks[0]);
  const { usable } = surveyNodes(draft, job, needs, partitions.length > 0 ? views : []);
  const byId = new Map(usable.map((view) => [view.node.id, view]));
  const nodesFor = ({ nodeId }: OpenPartition): NodeView[] =>
    nodeId === undefined ? [...byId.values()] : [byId.get(nodeId) ?? []].flat();

  for (const partition of partitions) {
    const wish = {
      partition: partition.index,
      resources: needs.resources,
      nodes: nodesFor(partition),
    };
    const isSeated = seating.seat(wish, { spreads: false });
    if (!isSeated && partition.nodeId === undefined) break;
    if (isSeated && spec.Type === "service") byId.delete(seating.seats.at(-1)?.nodeId ?? "");
  }
  return seating.seats.length > 0 ? seating : undefined;
}
