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

/** Shares that differ by less than this are equal, to allow for rounding. */
export const EPSILON = 1e-9;

/** A queue's dominant share of a pool, with `more` added, divided by its weight. The lowest goes first. */
export function weightedShareOf(
  draft: Draft,
  queue: string,
  pool: string,
  more: Resources = NO_RESOURCES,
): number {
  const used = addResources(draft.usedBy(queue, pool), more);
  return dominantShare(used, draft.snapshot.capacity(pool)) / draft.snapshot.queue(queue).weight;
}

/** Orders jobs by their queues' weighted shares. An instance is valid until the draft changes. */
export class FairOrder {
  readonly #draft: Draft;
  readonly #contenders: readonly Job[];
  readonly #levels = new Map<string, number>();
  readonly #shares = new Map<Job, number>();

  constructor(draft: Draft, contenders: readonly Job[]) {
    this.#draft = draft;
    this.#contenders = contenders;
  }

  isBefore(a: Job, b: Job): boolean {
    if (queueOf(a.spec) === queueOf(b.spec)) return inQueueOrder(a, b) < 0;
    const gap = this.#shareOf(a) - this.#shareOf(b);
    if (Math.abs(gap) > EPSILON) return gap < 0;
    return (
      (this.#recentShareOf(a) - this.#recentShareOf(b) ||
        a.submittedSequence - b.submittedSequence) < 0
    );
  }

  /** Tasks can't be split, so queues that one more task would take past their share tie. Recent usage decides. */
  #shareOf(job: Job): number {
    let share = this.#shares.get(job);
    if (share === undefined) {
      const [queue, pool] = [queueOf(job.spec), defaultPoolOf(job)];
      const level = this.#levelOf(pool) - 2 * EPSILON;
      share = weightedShareOf(this.#draft, queue, pool);
      if (
        share < level &&
        weightedShareOf(this.#draft, queue, pool, stepOf(job.spec)) > level + 3 * EPSILON
      )
        share = level;
      this.#shares.set(job, share);
    }
    return share;
  }

  #recentShareOf(job: Job): number {
    const { snapshot, now } = this.#draft;
    const [queue, pool] = [queueOf(job.spec), defaultPoolOf(job)];
    const used = snapshot.recentlyUsedBy(queue, pool, now.steadyMs);
    return dominantShare(used, snapshot.capacity(pool)) / snapshot.queue(queue).weight;
  }

  /** The weighted share that each contender would have if they divided what the other queues leave. */
  #levelOf(pool: string): number {
    let level = this.#levels.get(pool);
    if (level === undefined) {
      const here = this.#contenders.filter((job) => defaultPoolOf(job) === pool);
      const contending = new Set(here.map(({ spec }) => queueOf(spec)));
      let [left, weights] = [1, 0];
      for (const { name, weight } of this.#draft.snapshot.queues()) {
        if (contending.has(name)) weights += weight;
        else left -= weight * weightedShareOf(this.#draft, name, pool);
      }
      level = left / weights;
      this.#levels.set(pool, level);
    }
    return level;
  }
}

const steps = new WeakMap<JobSpec, Resources>();

/** The least capacity that a job takes in one turn. */
function stepOf(spec: JobSpec): Resources {
  let step = steps.get(spec);
  if (!step) {
    const roles = rolesOf(spec).slice(0, spec.Gang?.MinAvailable);
    step = sumResources(roles.map(({ task }) => reservationOf(spec, task)));
    steps.set(spec, step);
  }
  return step;
}
