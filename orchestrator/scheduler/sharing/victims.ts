import { type Execution, isLive } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isPerNode } from "../../../core/model/job-spec.ts";
import type { Node } from "../../../core/model/node.ts";
import { poolOf, queueOf } from "../../../core/model/queue.ts";
import {
  NO_RESOURCES,
  type Resources,
  scarceResource,
  subtractResources,
  sumResources,
} from "../../../core/model/resources.ts";
import { outranks } from "../feasibility/capacity.ts";
import type { Draft } from "../plan/draft.ts";
import { EPSILON, weightedShareOf } from "./fair-share.ts";

/** After this many sets of victims, the search returns the best so far. */
const SETS_TRIED_MAX = 2000;

/** Executions that are preempted together: a single one, a whole gang, or a copy and its in-place update. */
export type Victim = [Execution, ...Execution[]];

/** The work on a node that the job might preempt, lowest priority first and then newest first. */
export function victimsOn(draft: Draft, job: Job, nodeId: string): Victim[] {
  const victims = new Map<string, { owner: Job; victim: Victim }>();
  const here = draft.executionsOn(nodeId).filter(canBeEvicted);
  for (const execution of here) {
    const owner = draft.liveJob(execution.jobId);
    if (!owner?.spec.Preemptible) continue;
    const { isAllOrNothing, isLongRunning } = traitsOf(owner.spec);
    const goesWhole = isAllOrNothing || isLongRunning;
    const candidates = isAllOrNothing ? draft.executionsOf(owner.id).filter(canBeEvicted) : here;
    const siblings = goesWhole
      ? candidates.filter(({ id, jobId }) => jobId === owner.id && id !== execution.id)
      : [];
    const victim: Victim = [execution, ...siblings];
    if (victim.some(({ queue }) => queue === queueOf(job.spec)) && !outranks(job, owner)) continue;
    const isForShare = execution.queue !== queueOf(job.spec);
    if (isForShare && wouldPreemptInTurn(draft, owner, execution, here)) continue;
    victims.set(goesWhole ? owner.id : execution.id, { owner, victim });
  }
  return [...victims.values()]
    .sort(
      (a, b) =>
        a.owner.spec.Priority - b.owner.spec.Priority ||
        b.victim[0].sequence - a.victim[0].sequence,
    )
    .map(({ victim }) => victim);
}

/**
 * An ops job or a daemon has no other node, so it would take the place of its queue's lower priorities.
 * That queue could then fall below its share, and preempt back.
 */
function wouldPreemptInTurn(
  draft: Draft,
  owner: Job,
  { resources }: Execution,
  here: Execution[],
): boolean {
  const makesRoom = (other: Execution): boolean => {
    const lower = draft.liveJob(other.jobId);
    if (!lower?.spec.Preemptible || !outranks(owner, lower)) return false;
    return scarceResource(resources, other.resources) === undefined;
  };
  return isPerNode(owner.spec) && here.some(makesRoom);
}

/** Returns a quick test, which most waiting jobs fail, of whether a job could preempt anything on the node. */
export function preemptionTest(
  draft: Draft,
  { id, info }: Node,
): (job: Job, taken: Resources) => boolean {
  const pool = poolOf(info);
  const preemptible = draft.executionsOn(id).flatMap(({ jobId, queue, resources, eviction }) => {
    const owner = draft.liveJob(jobId);
    if (!owner?.spec.Preemptible) return [];
    // Any job may reserve capacity that is already being vacated.
    const without = eviction
      ? Number.POSITIVE_INFINITY
      : weightedShareOf(draft, queue, pool, subtractResources(NO_RESOURCES, resources));
    return [{ owner, without }];
  });
  return (job, taken) => {
    const after =
      preemptible.length > 0 ? weightedShareOf(draft, queueOf(job.spec), pool, taken) : 0;
    return preemptible.some(
      ({ owner, without }) => without >= after - EPSILON || outranks(job, owner),
    );
  };
}

/** An execution that is uploading is about to end, and stopping it would lose its result. */
export function canBeEvicted(execution: Execution): boolean {
  return isLive(execution) && !execution.eviction && execution.state !== "Publishing";
}

/** Whether each victim's queue keeps at least the weighted share that the job's gets, so it can't preempt back. */
export function isFairToPreempt(
  draft: Draft,
  job: Job,
  pool: string,
  taken: Resources,
  gone: Execution[],
): boolean {
  const own = queueOf(job.spec);
  const change = (queue: string, gain: Resources): Resources => {
    const lost = gone.filter((each) => each.queue === queue && each.pool === pool);
    return subtractResources(gain, sumResources(lost.map(({ resources }) => resources)));
  };
  const after = weightedShareOf(draft, own, pool, change(own, taken));
  // A queue may never get the capacity that it has reserved, so that does not justify preempting it.
  const held = (queue: string, gain: Resources): number =>
    weightedShareOf(draft, queue, pool, subtractResources(gain, draft.reservedBy(queue, pool)));
  return [...new Set(gone.map(({ queue }) => queue))].every(
    (queue) =>
      queue === own ||
      (held(queue, NO_RESOURCES) > weightedShareOf(draft, own, pool) + EPSILON &&
        held(queue, change(queue, NO_RESOURCES)) >= after - EPSILON),
  );
}

export interface Search {
  /** How much capacity is still missing without these executions, or 0 if the request fits. */
  shortfall(gone: Execution[]): number;
  /** If this is false for a set, it is false for every superset. */
  isAllowed(gone: Execution[]): boolean;
}

/** The fewest executions to preempt so that the request fits. In a tie, earlier victims are chosen. */
export function fewestOf(
  victims: Victim[],
  { shortfall, isAllowed }: Search,
): Execution[] | undefined {
  const allowed = victims.filter(isAllowed);
  if (shortfall(allowed.flat()) > 0) return undefined;
  const mostHelpfulFirst = allowed
    .map((victim) => ({ victim, left: shortfall(victim) }))
    .sort((a, b) => a.left - b.left)
    .map(({ victim }) => victim);

  let best: Execution[] | undefined;
  let tries = 0;
  const extend = (gone: Execution[], from: number): void => {
    for (const [at, victim] of mostHelpfulFirst.entries()) {
      if (at < from || (best && gone.length + victim.length >= best.length)) continue;
      const more = [...gone, ...victim];
      if (++tries > SETS_TRIED_MAX) return;
      if (!isAllowed(more)) continue;
      if (shortfall(more) === 0) best = more;
      else extend(more, at + 1);
    }
  };
  extend([], 0);
  return best;
}
