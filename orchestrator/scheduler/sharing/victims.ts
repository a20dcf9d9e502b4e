import { type Execution, isLive } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import type { Node } from "../../../core/model/node.ts";
import { poolOf, queueOf } from "../../../core/model/queue.ts";
import {
  NO_RESOURCES,
  type Resources,
  subtractResources,
  sumResources,
} from "../../../core/model/resources.ts";
import { outranks } from "../feasibility/capacity.ts";
import type { Draft } from "../plan/draft.ts";
import { HAIR, standingOf } from "./fair-share.ts";

/** Past this many sets, the best so far stands. */
const SETS_TRIED_MAX = 2000;

/** What goes as one: an execution, all members of a gang, or a copy and the update that is to take its room. */
export type Victim = [Execution, ...Execution[]];

/** The preemptible work on a node that the job might displace, the least deserving first. */
export function victimsOn(draft: Draft, job: Job, nodeId: string): Victim[] {
  const victims = new Map<string, { owner: Job; victim: Victim }>();
  const here = draft.executionsOn(nodeId).filter(canBeEvicted);
  for (const execution of here) {
    const owner = draft.liveJob(execution.jobId);
    if (!owner?.spec.Preemptible) continue;
    const { isAllOrNothing, isLongRunning } = traitsOf(owner.spec);
    const goesWhole = isAllOrNothing || isLongRunning;
    const near = isAllOrNothing ? draft.executionsOf(owner.id).filter(canBeEvicted) : here;
    const fellows = goesWhole
      ? near.filter(({ id, jobId }) => jobId === owner.id && id !== execution.id)
      : [];
    const victim: Victim = [execution, ...fellows];
    if (victim.some(({ queue }) => queue === queueOf(job.spec)) && !outranks(job, owner)) continue;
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

/** A quick test that most waiting jobs fail: whether one that takes so much could displace anything on the node. */
export function exposureOf(
  draft: Draft,
  { id, info }: Node,
): (job: Job, taken: Resources) => boolean {
  const pool = poolOf(info);
  const exposed = draft.executionsOn(id).flatMap(({ jobId, queue, resources, eviction }) => {
    const owner = draft.liveJob(jobId);
    if (!owner?.spec.Preemptible) return [];
    // Room that is being vacated already is anyone's to claim.
    const without = eviction
      ? Number.POSITIVE_INFINITY
      : standingOf(draft, queue, pool, subtractResources(NO_RESOURCES, resources));
    return [{ owner, without }];
  });
  return (job, taken) => {
    const after = exposed.length > 0 ? standingOf(draft, queueOf(job.spec), pool, taken) : 0;
    return exposed.some(({ owner, without }) => without >= after - HAIR || outranks(job, owner));
  };
}

/** What only uploads is about to leave, and stopping it would cost its result. */
export function canBeEvicted(execution: Execution): boolean {
  return isLive(execution) && !execution.eviction && execution.state !== "Publishing";
}

/**
 * Whether each other queue, without its victims, still stands no lower than the job's will with `taken`.
 * So what one queue takes, the other can't take back.
 */
export function isFairToDisplace(
  draft: Draft,
  job: Job,
  pool: string,
  taken: Resources,
  gone: Execution[],
): boolean {
  const own = queueOf(job.spec);
  const change = (queue: string, gain: Resources): Resources =>
    subtractResources(
      gain,
      sumResources(
        gone
          .filter((each) => each.queue === queue && each.pool === pool)
          .map(({ resources }) => resources),
      ),
    );
  const after = standingOf(draft, own, pool, change(own, taken));
  // Room that is only kept for a queue may never be its own, so it is no reason to take what is.
  const held = (queue: string, gain: Resources): number =>
    standingOf(draft, queue, pool, subtractResources(gain, draft.reservedBy(queue, pool)));
  return [...new Set(gone.map(({ queue }) => queue))].every(
    (queue) =>
      queue === own ||
      (held(queue, NO_RESOURCES) > standingOf(draft, own, pool) + HAIR &&
        held(queue, change(queue, NO_RESOURCES)) >= after - HAIR),
  );
}

export interface Search {
  /** How much of the room is still missing without these: 0 once it fits. */
  shortfall(gone: Execution[]): number;
  /** If it is false of a set, it is of every larger one. */
  isAllowed(gone: Execution[]): boolean;
}

/** The fewest executions whose going makes the room. Among equals, the earlier victims. */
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
