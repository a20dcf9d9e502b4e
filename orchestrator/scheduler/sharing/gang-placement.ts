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
  type Obstacle,
  type Survey,
  surveyNodes,
} from "../feasibility/filter-and-rank.ts";
import { whyOverQuota } from "../feasibility/quota.ts";
import { NEVER } from "../job/deadlines.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { type Outlook, Seating, type Wish } from "./trial-placement.ts";

/** Seats for a gang, or what stands in the way. */
export interface GangSeating {
  seating?: Seating;
  surveys: Map<Task, Survey>;
}

/** One of each role, and then the rest in order. The first `MinAvailable` of them are needed. */
export function partitionsByNeed(spec: JobSpec): number[] {
  const roles = rolesOf(spec);
  const isFirst = (partition: number): number => Number(roles[partition]?.index === 0);
  return [...roles.keys()].sort((a, b) => isFirst(b) - isFirst(a));
}

/** The members that it needs, all within one value of its label, and if room is free now as many more as fit. */
export function seatGang(draft: Draft, job: Job, outlook?: Outlook): GangSeating {
  const { MinAvailable, Within } = job.spec.Gang as GangSpec;
  const surveys = surveyRoles(draft, job);
  const order = partitionsByNeed(job.spec);
  let best: Seating | undefined;
  for (const nodesByRole of domainsOf(surveys, Within, ({ usable }) => usable)) {
    const wishes = order.map((partition) => wishOf(job.spec, partition, nodesByRole));
    const seating = seatAll(
      job,
      wishes.slice(0, MinAvailable),
      () => new Seating(draft, job, outlook),
    );
    if (!seating) continue;
    if (!outlook) seatAny(job, seating, wishes.slice(MinAvailable));
    const gain = best
      ? seating.seats.length - best.seats.length || best.victims.length - seating.victims.length
      : 1;
    if (gain > 0) best = seating;
    if (seating.victims.length === 0 && (outlook || seating.seats.length === order.length)) break;
  }
  return { seating: best, surveys };
}

/** Free seats for further members of a gang that runs, beside the others. */
export function seatMore(draft: Draft, job: Job, partitions: number[]): GangSeating {
  const { Within } = job.spec.Gang as GangSpec;
  const placeOf = (view: NodeView | undefined): string | undefined =>
    Within && view?.node.info.labels[Within];
  const home = placeOf(draft.node(job.gang?.formation?.members[0]?.nodeId ?? ""));
  const surveys = surveyRoles(
    draft,
    job,
    draft.nodes().filter((view) => placeOf(view) === home),
  );
  const nodesByRole = new Map([...surveys].map(([task, { usable }]) => [task, usable]));
  const seating = new Seating(draft, job);
  seatAny(
    job,
    seating,
    partitions.map((partition) => wishOf(job.spec, partition, nodesByRole)),
  );
  return { seating, surveys };
}

/** Why a gang has no seats. It is final if it would have none even with every known node idle and at hand. */
export function whyUnseated(
  draft: Draft,
  job: Job,
  surveys: Map<Task, Survey>,
): { reason: string; final: boolean } {
  const { MinAvailable, Within } = job.spec.Gang as GangSpec;
  const needed = partitionsByNeed(job.spec).slice(0, MinAvailable);
  const total = sumResources(
    needed.map((partition) => wishOf(job.spec, partition, new Map()).resources),
  );
  const overQuota = whyOverQuota(draft, job, total);
  if (overQuota) return { ...overQuota, reason: `its members ${overQuota.reason}` };

  const hopeful = ({ ranked, obstacles }: Survey): NodeView[] => [
    ...ranked,
    ...obstacles.flatMap(({ nodeId, final }) => (final ? [] : (draft.node(nodeId) ?? []))),
  ];
  const final = !domainsOf(surveys, Within, hopeful).some((nodesByRole) =>
    seatAll(
      job,
      needed.map((partition) => wishOf(job.spec, partition, nodesByRole)),
      () => new Seating(draft, job, { isEmpty: true }),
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

function surveyRoles(draft: Draft, job: Job, views: NodeView[] = draft.nodes()): Map<Task, Survey> {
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
      const survey = surveyNodes(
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
  surveys: Map<Task, Survey>,
  label: string | undefined,
  nodesOf: (survey: Survey) => NodeView[],
): Map<Task, NodeView[]>[] {
  const grouped = [...surveys].map(
    ([task, survey]) =>
      [task, groupBy(nodesOf(survey), ({ node }) => label && node.info.labels[label])] as const,
  );
  return [...(grouped[0]?.[1].keys() ?? [])].map(
    (value) => new Map(grouped.map(([task, groups]) => [task, groups.get(value) ?? []])),
  );
}

function wishOf(spec: JobSpec, partition: number, nodesByRole: Map<Task, NodeView[]>): Wish {
  const { task } = roleAt(spec, partition);
  return { partition, resources: reservationOf(spec, task), nodes: nodesByRole.get(task) ?? [] };
}

/** The hardest to seat go first. Spreading may waste room that packing would use, so both are tried. */
function seatAll(job: Job, wishes: Wish[], begin: () => Seating): Seating | undefined {
  const hardestFirst = wishes.toSorted(
    (a, b) =>
      a.nodes.length - b.nodes.length ||
      b.resources.GPU - a.resources.GPU ||
      b.resources.CPU - a.resources.CPU ||
      b.resources.Memory - a.resources.Memory,
  );
  for (const spreads of job.spec.Placement === "pack" ? [false] : [true, false]) {
    const seating = begin();
    if (hardestFirst.every((wish) => seating.seat(wish, { spreads }))) return seating;
  }
  return undefined;
}

function seatAny({ spec }: Job, seating: Seating, wishes: Wish[]): void {
  const full = new Set<Task>();
  for (const wish of wishes) {
    const { task } = roleAt(spec, wish.partition);
    if (!full.has(task) && !seating.seat(wish, { spreads: spec.Placement !== "pack" }))
      full.add(task);
  }
}
