import { groupBy } from "../../../core/base/group-by.ts";
import { plural } from "../../../core/base/messages.ts";
import { needsOf, reservationOf } from "../../../core/model/fit.ts";
import { sharesPort } from "../../../core/model/gang/frameworks.ts";
import { roleAt, rolesOf } from "../../../core/model/gang.ts";
import type { Job } from "../../../core/model/job.ts";
import type { GangSpec, JobSpec } from "../../../core/model/job-spec.ts";
import { sumResources } from "../../../core/model/resources.ts";
import type { Task } from "../../../core/model/task/task.ts";
import {
  blocked,
  describeObstacles,
  type NodeRanking,
  rankNodes,
} from "../feasibility/filter-and-rank.ts";
import { whyOverQuota } from "../feasibility/quota.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import {
  type CapacityAssumptions,
  type PlacementRequest,
  TrialPlacement,
} from "./trial-placement.ts";

/** A gang's placement, if it has one, and the ranking of nodes for each role. */
export interface GangPlacement {
  placement?: TrialPlacement;
  rankings: Map<Task, NodeRanking>;
}

/** The first member of each role, and then the rest in order. The first `MinAvailable` are required. */
export function partitionsByNeed(spec: JobSpec): number[] {
  const roles = rolesOf(spec);
  const isFirst = (partition: number): number => Number(roles[partition]?.index === 0);
  return [...roles.keys()].sort((a, b) => isFirst(b) - isFirst(a));
}

/** Places the required members within one value of the `Within` label, and as many more as fit now. */
export function placeGang(
  draft: Draft,
  job: Job,
  assumptions?: CapacityAssumptions,
): GangPlacement {
  const { MinAvailable, Within } = job.spec.Gang as GangSpec;
  const rankings = rankNodesByRole(draft, job);
  const order = partitionsByNeed(job.spec);
  let best: TrialPlacement | undefined;
  for (const nodesByRole of domainsOf(rankings, Within, ({ usable }) => usable)) {
    const requests = order.map((partition) => requestOf(job.spec, partition, nodesByRole));
    const placement = placeAll(draft, job, requests.slice(0, MinAvailable), assumptions);
    if (!placement) continue;
    if (!assumptions) placeAny(job, placement, requests.slice(MinAvailable));
    const gain = best
      ? placement.allocations.length - best.allocations.length ||
        best.victims.length - placement.victims.length
      : 1;
    if (gain > 0) best = placement;
    const isComplete = assumptions || placement.allocations.length === order.length;
    if (isComplete && placement.victims.length === 0) break;
  }
  return { placement: best, rankings };
}

/** Places further members of a running gang on free capacity, within the same label value. */
export function placeMoreMembers(draft: Draft, job: Job, partitions: number[]): GangPlacement {
  const { Within } = job.spec.Gang as GangSpec;
  const domainOf = (view: NodeView | undefined): string | undefined =>
    Within && view?.node.info.labels[Within];
  const domain = domainOf(draft.node(job.gang?.formation?.members[0]?.nodeId ?? ""));
  const views = draft.nodes().filter((view) => domainOf(view) === domain);
  const rankings = rankNodesByRole(draft, job, views);
  const nodesByRole = new Map([...rankings].map(([task, { usable }]) => [task, usable]));
  const placement = new TrialPlacement(draft, job);
  const requests = partitions.map((partition) => requestOf(job.spec, partition, nodesByRole));
  placeAny(job, placement, requests);
  return { placement, rankings };
}

/** Why a gang can't be placed. It is final if the gang would not fit with every node idle and connected. */
export function whyUnplaced(
  draft: Draft,
  job: Job,
  rankings: Map<Task, NodeRanking>,
): { reason: string; final: boolean } {
  const { MinAvailable, Within } = job.spec.Gang as GangSpec;
  const needed = partitionsByNeed(job.spec).slice(0, MinAvailable);
  const requestsOn = (nodesByRole: Map<Task, NodeView[]>): PlacementRequest[] =>
    needed.map((partition) => requestOf(job.spec, partition, nodesByRole));
  const total = sumResources(requestsOn(new Map()).map(({ resources }) => resources));
  const overQuota = whyOverQuota(draft, job, total);
  if (overQuota) return { ...overQuota, reason: `its members ${overQuota.reason}` };

  const possibleNodes = ({ ranked, obstacles }: NodeRanking): NodeView[] => [
    ...ranked,
    ...obstacles.flatMap(({ nodeId, final }) => (final ? [] : (draft.node(nodeId) ?? []))),
  ];
  const final = !domainsOf(rankings, Within, possibleNodes).some((nodesByRole) =>
    placeAll(draft, job, requestsOn(nodesByRole), { isEmpty: true }),
  );
  const members = `${plural(MinAvailable, "member")}${Within ? ` within one ${Within}` : ""}`;
  const obstacles = new Map(
    [...rankings.values()].flatMap((each) => each.obstacles).map((each) => [each.nodeId, each]),
  );
  const detail =
    obstacles.size > 0 || draft.nodes().length === 0
      ? `: ${describeObstacles([...obstacles.values()])}`
      : "";
  return {
    reason: `${final ? "even idle, the nodes have" : "there is"} no capacity for ${members} at once${detail}`,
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
    .map(({ node }) => blocked(node.id, `has no label ${Within}`, true));
  const labelled = views.filter(hasLabel);
  return new Map(
    job.spec.Tasks.map((task) => {
      const ranking = rankNodes(draft, job, labelled, needsOf(job.spec, task), task.Name);
      return [task, { ...ranking, obstacles: [...ranking.obstacles, ...lacking] }];
    }),
  );
}

/** Each role's nodes, for each value of the label. */
function domainsOf(
  rankings: Map<Task, NodeRanking>,
  label: string | undefined,
  nodesOf: (ranking: NodeRanking) => NodeView[],
): Map<Task, NodeView[]>[] {
  const grouped = [...rankings].map(
    ([task, ranking]) =>
      [task, groupBy(nodesOf(ranking), ({ node }) => label && node.info.labels[label])] as const,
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

/** The hardest requests go first. Spreading may fragment capacity, so packing is tried next. */
function placeAll(
  draft: Draft,
  job: Job,
  requests: PlacementRequest[],
  assumptions?: CapacityAssumptions,
): TrialPlacement | undefined {
  const hardestFirst = requests.toSorted(
    (a, b) =>
      a.nodes.length - b.nodes.length ||
      b.resources.GPU - a.resources.GPU ||
      Number(!a.resources.Custom) - Number(!b.resources.Custom) ||
      b.resources.CPU - a.resources.CPU ||
      b.resources.Memory - a.resources.Memory,
  );
  // Separate hosts are only a preference, so nothing is reserved or preempted for them.
  const apart = assumptions ? [] : hardestFirst.filter((each) => prefersOwnHost(job.spec, each));
  if (apart.length > 1) {
    const placement = new TrialPlacement(draft, job);
    const others = hardestFirst.filter((request) => !apart.includes(request));
    if (
      apart.every((request) => placeOnOwnHost(job, placement, request)) &&
      others.every((request) => placement.place(request, { spreads: true }))
    )
      return placement;
  }
  for (const spreads of job.spec.Placement === "pack" ? [false] : [true, false]) {
    const placement = new TrialPlacement(draft, job, assumptions);
    if (hardestFirst.every((request) => placement.place(request, { spreads }))) return placement;
  }
  return undefined;
}

function placeAny(job: Job, placement: TrialPlacement, requests: PlacementRequest[]): void {
  const { spec } = job;
  const full = new Set<Task>();
  for (const request of requests) {
    const { task } = roleAt(spec, request.partition);
    if (full.has(task)) continue;
    if (prefersOwnHost(spec, request) && placeOnOwnHost(job, placement, request)) continue;
    if (!placement.place(request, { spreads: spec.Placement !== "pack" })) full.add(task);
  }
}

function prefersOwnHost(
  spec: JobSpec,
  { partition }: Pick<PlacementRequest, "partition">,
): boolean {
  return (
    spec.Placement !== "pack" && sharesPort(spec.Gang?.Framework, roleAt(spec, partition).task)
  );
}

/** Places a member at an address that no other of its role has. Several nodes may have one address. */
function placeOnOwnHost(
  { spec }: Job,
  placement: TrialPlacement,
  request: PlacementRequest,
): boolean {
  const nodeIds = new Set(
    placement.allocations.filter((each) => prefersOwnHost(spec, each)).map(({ nodeId }) => nodeId),
  );
  const taken = new Set(
    request.nodes.filter(({ node }) => nodeIds.has(node.id)).map(({ node }) => node.info.address),
  );
  const nodes = request.nodes.filter(({ node }) => !taken.has(node.info.address));
  return placement.place({ ...request, nodes }, { spreads: true });
}
