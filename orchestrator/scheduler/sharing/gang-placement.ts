import { groupBy } from "../../../core/base/group-by.ts";
import { plural } from "../../../core/base/messages.ts";
import { needsOf, reservationOf } from "../../../core/model/fit.ts";
import { roleAt, rolesOf } from "../../../core/model/gang.ts";
import type { Job } from "../../../core/model/job.ts";
import type { GangSpec, JobSpec } from "../../../core/model/job-spec.ts";
import { sumResources } from "../../../core/model/resources.ts";
import type { Task } from "../../../core/model/task/task.ts";
import {
  describeObstacles,
  type NodeRanking,
  type Obstacle,
  rankNodes,
} from "../feasibility/filter-and-rank.ts";
import { whyOverQuota } from "../feasibility/quota.ts";
import { NEVER } from "../job/deadlines.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import {
  type CapacityAssumptions,
  type PlacementRequest,
  TrialPlacement,
} from "./trial-placement.ts";

/** Seats for a gang, or what stands in the way. */
export interface GangPlacement {
  placement?: TrialPlacement;
  surveys: Map<Task, NodeRanking>;
}

/** One of each role, and then the rest in order. The first `MinAvailable` of them are needed. */
export function partitionsByNeed(spec: JobSpec): number[] {
  const roles = rolesOf(spec);
  const isFirst = (partition: number): number => Number(roles[partition]?.index === 0);
  return [...roles.keys()].sort((a, b) => isFirst(b) - isFirst(a));
}

/** The members that it needs, all within one value of its label, and if room is free now as many more as fit. */
export function placeGang(draft: Draft, job: Job, outlook?: CapacityAssumptions): GangPlacement {
  const { MinAvailable, Within } = job.spec.Gang as GangSpec;
  const surveys = rankNodesByRole(draft, job);
  const order = partitionsByNeed(job.spec);
  let best: TrialPlacement | undefined;
  for (const nodesByRole of domainsOf(surveys, Within, ({ usable }) => usable)) {
    const requests = order.map((partition) => requestOf(job.spec, partition, nodesByRole));
    const placement = seatAll(
      job,
      requests.slice(0, MinAvailable),
      () => new TrialPlacement(draft, job, outlook),
    );
    if (!placement) continue;
    if (!outlook) seatAny(job, placement, requests.slice(MinAvailable));
    const gain = best
      ? placement.allocations.length - best.allocations.length ||
        best.victims.length - placement.victims.length
      : 1;
    if (gain > 0) best = placement;
    if (
      placement.victims.length === 0 &&
      (outlook || placement.allocations.length === order.length)
    )
      break;
  }
  return { placement: best, surveys };
}

/** Free seats for further members of a gang that runs, beside the others. */
export function seatMore(draft: Draft, job: Job, partitions: number[]): GangPlacement {
  const { Within } = job.spec.Gang as GangSpec;
  const placeOf = (view: NodeView | undefined): string | undefined =>
    Within && view?.node.info.labels[Within];
  const home = placeOf(draft.node(job.gang?.formation?.members[0]?.nodeId ?? ""));
  const surveys = rankNodesByRole(
    draft,
    job,
    draft.nodes().filter((view) => placeOf(view) === home),
  );
  const nodesByRole = new Map([...surveys].map(([task, { usable }]) => [task, usable]));
  const placement = new TrialPlacement(draft, job);
  seatAny(
    job,
    placement,
    partitions.map((partition) => requestOf(job.spec, partition, nodesByRole)),
  );
  return { placement, surveys };
}

/** Why a gang has no seats. It is final if it would have none even with every known node idle and at hand. */
export function whyUnplaced(
  draft: Draft,
  job: Job,
  surveys: Map<Task, NodeRanking>,
): { reason: string; final: boolean } {
  const { MinAvailable, Within } = job.spec.Gang as GangSpec;
  const needed = partitionsByNeed(job.spec).slice(0, MinAvailable);
  const total = sumResources(
    needed.map((partition) => requestOf(job.spec, partition, new Map()).resources),
  );
  const overQuota = whyOverQuota(draft, job, total);
  if (overQuota) return { ...overQuota, reason: `its members ${overQuota.reason}` };

  const hopeful = ({ ranked, obstacles }: NodeRanking): NodeView[] => [
    ...ranked,
    ...obstacles.flatMap(({ nodeId, final }) => (final ? [] : (draft.node(nodeId) ?? []))),
  ];
  const final = !domainsOf(surveys, Within, hopeful).some((nodesByRole) =>
    seatAll(
      job,
      needed.map((partition) => requestOf(job.spec, partition, nodesByRole)),
      () => new TrialPlacement(draft, job, { isEmpty: true }),
    ),
  );
  const members = `${plural(MinAvailable, "member")}${Within ? ` within one ${Within}` : ""}`;
  const obstacles = new Map(
    [...surveys.values()].flatMap((each) => each.obstacles).map((each) => [each.nodeId, each]),
  );
  const detail =
    obstacles.size > 0 || draft.nodes().length === 0
      ? `: ${describeObstacles([...obstacles.values()])}`
      : "";
  return {
    reason: `${final ? "even idle, the nodes have" : "there is"} no room for ${members} at once${detail}`,
    final,
  };
}

function rankNodesByRole(
  draft: Draft,
  job: Job,
  views: NodeView[] = draft.nodes(),
): Map<Task, NodeRanking> {
  const Within = job.spec.Gang?.Within;
  const hasLabel = ({ node }: NodeView): boolean =>
    !Within || node.info.labels[Within] !== undefined;
  const lacking = views
    .filter((view) => !hasLabel(view))
    .map(
      ({ node }): Obstacle => ({
        nodeId: node.id,
        reason: `has no label ${Within}`,
        final: true,
        untilSteadyMs: NEVER,
      }),
    );
  return new Map(
    job.spec.Tasks.map((task) => {
      const survey = rankNodes(
        draft,
        job,
        needsOf(job.spec, task),
        views.filter(hasLabel),
        task.Name,
      );
      return [task, { ...survey, obstacles: [...survey.obstacles, ...lacking] }];
    }),
  );
}

/** For each value of the label, each role's nodes there. */
function domainsOf(
  surveys: Map<Task, NodeRanking>,
  label: string | undefined,
  nodesOf: (survey: NodeRanking) => NodeView[],
): Map<Task, NodeView[]>[] {
  const grouped = [...surveys].map(
    ([task, survey]) =>
      [task, groupBy(nodesOf(survey), ({ node }) => label && node.info.labels[label])] as const,
  );
  return [...(grouped[0]?.[1].keys() ?? [])].map(
    (value) => new Map(grouped.map(([task, groups]) => [task, groups.get(value) ?? []])),
  );
}

function requestOf(
  spec: JobSpec,
  partition: number,
  nodesByRole: Map<Task, NodeView[]>,
): PlacementRequest {
  const { task } = roleAt(spec, partition);
  return { partition, resources: reservationOf(spec, task), nodes: nodesByRole.get(task) ?? [] };
}

/** The hardest to seat go first. Spreading may waste room that packing would use, so both are tried. */
function seatAll(
  job: Job,
  requests: PlacementRequest[],
  begin: () => TrialPlacement,
): TrialPlacement | undefined {
  const hardestFirst = requests.toSorted(
    (a, b) =>
      a.nodes.length - b.nodes.length ||
      b.resources.GPU - a.resources.GPU ||
      b.resources.CPU - a.resources.CPU ||
      b.resources.Memory - a.resources.Memory,
  );
  for (const spreads of job.spec.Placement === "pack" ? [false] : [true, false]) {
    const placement = begin();
    if (hardestFirst.every((request) => placement.place(request, { spreads }))) return placement;
  }
  return undefined;
}

function seatAny({ spec }: Job, placement: TrialPlacement, requests: PlacementRequest[]): void {
  const full = new Set<Task>();
  for (const request of requests) {
    const { task } = roleAt(spec, request.partition);
    if (!full.has(task) && !placement.place(request, { spreads: spec.Placement !== "pack" }))
      full.add(task);
  }
}
