import { reservationOf } from "../../../core/model/fit.ts";
import { rolesOf } from "../../../core/model/gang.ts";
import type { Job } from "../../../core/model/job.ts";
import type { JobSpec } from "../../../core/model/job-spec.ts";
import { dominantShare, queueOf } from "../../../core/model/queue.ts";
import {
  addResources,
  NO_RESOURCES,
  type Resources,
  sumResources,
} from "../../../core/model/resources.ts";
import type { Draft } from "../plan/draft.ts";
import { defaultPoolOf, inQueueOrder } from "../plan/waiting-queue.ts";

/** Shares that differ by less are the same, whatever rounding has done to them. */
export const HAIR = 1e-9;

/** A queue's dominant share of a pool for each unit of its weight, with `more` added. The lowest is served first. */
export function standingOf(
  draft: Draft,
  queue: string,
  pool: string,
  more: Resources = NO_RESOURCES,
): number {
  const used = addResources(draft.usedBy(queue, pool), more);
  return dominantShare(used, draft.snapshot.capacity(pool)) / draft.snapshot.queue(queue).weight;
}

/** Whose turn it is among some jobs. Good until the draft changes. */
export class FairOrder {
  readonly #draft: Draft;
  readonly #contenders: readonly Job[];
  readonly #levels = new Map<string, number>();
  readonly #standings = new Map<Job, number>();

  constructor(draft: Draft, contenders: readonly Job[]) {
    this.#draft = draft;
    this.#contenders = contenders;
  }

  isBefore(a: Job, b: Job): boolean {
    if (queueOf(a.spec) === queueOf(b.spec)) return inQueueOrder(a, b) < 0;
    const gap = this.#standingOf(a) - this.#standingOf(b);
    if (Math.abs(gap) > HAIR) return gap < 0;
    return (
      (this.#recentlyOf(a) - this.#recentlyOf(b) || a.submittedSequence - b.submittedSequence) < 0
    );
  }

  /**
   * Tasks can't be split, so shares seldom come out even. The queues that one more task would take past
   * theirs stand equal, and take that task in turn, by how much each has had of late.
   */
  #standingOf(job: Job): number {
    let standing = this.#standings.get(job);
    if (standing === undefined) {
      const [queue, pool] = [queueOf(job.spec), defaultPoolOf(job)];
      const level = this.#levelOf(pool) - 2 * HAIR;
      standing = standingOf(this.#draft, queue, pool);
      if (
        standing < level &&
        standingOf(this.#draft, queue, pool, stepOf(job.spec)) > level + 3 * HAIR
      )
        standing = level;
      this.#standings.set(job, standing);
    }
    return standing;
  }

  #recentlyOf(job: Job): number {
    const { snapshot, now } = this.#draft;
    const [queue, pool] = [queueOf(job.spec), defaultPoolOf(job)];
    const used = snapshot.recentlyUsedBy(queue, pool, now.steadyMs);
    return dominantShare(used, snapshot.capacity(pool)) / snapshot.queue(queue).weight;
  }

  /** The standing that all contenders would have if they divided what the other queues leave. */
  #levelOf(pool: string): number {
    let level = this.#levels.get(pool);
    if (level === undefined) {
      const here = this.#contenders.filter((job) => defaultPoolOf(job) === pool);
      const contending = new Set(here.map(({ spec }) => queueOf(spec)));
      let [left, weights] = [1, 0];
      for (const { name, weight } of this.#draft.snapshot.queues()) {
        if (contending.has(name)) weights += weight;
        else left -= weight * standingOf(this.#draft, name, pool);
      }
      level = left / weights;
      this.#levels.set(pool, level);
    }
    return level;
  }
}

const steps = new WeakMap<JobSpec, Resources>();

/** The least that a job takes in one turn. */
function stepOf(spec: JobSpec): Resources {
  let step = steps.get(spec);
  if (!step) {
    const roles = rolesOf(spec).slice(0, spec.Gang?.MinAvailable);
    step = sumResources(roles.map(({ task }) => reservationOf(spec, task)));
    steps.set(spec, step);
  }
  return step;
}
