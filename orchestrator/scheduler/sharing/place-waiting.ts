import { needsOf } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { jobAt } from "../../../core/model/rollout.ts";
import { rankNodes } from "../feasibility/filter-and-rank.ts";
import { type OpenPartition, readyPartitionsOf } from "../job/partitions.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { placeGang } from "./gang-placement.ts";
import { type CapacityAssumptions, TrialPlacement } from "./trial-placement.ts";

/** Where a waiting job would run under the assumptions. A gang is placed whole, and other jobs in part. */
export function placeWaiting(
  draft: Draft,
  job: Job,
  assumptions: CapacityAssumptions,
  views: NodeView[] = draft.nodes(),
): TrialPlacement | undefined {
  if (traitsOf(job.spec).isAllOrNothing)
    return job.gang?.formation ? undefined : placeGang(draft, job, assumptions).placement;
  const placement = new TrialPlacement(draft, job, assumptions);
  const partitions = readyPartitionsOf(draft, job);
  const { spec } = jobAt(job, partitions[0]?.version ?? job.version);
  const needs = needsOf(spec, spec.Tasks[0]);
  const { usable } = rankNodes(draft, job, needs, partitions.length > 0 ? views : []);
  const byId = new Map(usable.map((view) => [view.node.id, view]));
  const nodesFor = ({ nodeId }: OpenPartition): NodeView[] =>
    nodeId === undefined ? [...byId.values()] : [byId.get(nodeId) ?? []].flat();

  for (const partition of partitions) {
    const request = {
      partition: partition.index,
      resources: needs.resources,
      nodes: nodesFor(partition),
    };
    const isPlaced = placement.place(request, { spreads: false });
    if (!isPlaced && partition.nodeId === undefined) break;
    if (isPlaced && traitsOf(spec).hasReplicas)
      byId.delete(placement.allocations.at(-1)?.nodeId ?? "");
  }
  return placement.allocations.length > 0 ? placement : undefined;
}
