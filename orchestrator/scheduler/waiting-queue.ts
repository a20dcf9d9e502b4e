import type { Waiting } from "../../core/model/evaluation.ts";
import { type Needs, needsOf } from "../../core/model/fit.ts";
import type { Job } from "../../core/model/job.ts";

/** Must tell any two jobs apart, and must not change while a job waits. */
export type QueueOrder = (a: Job, b: Job) => number;

export const byPriorityThenAge: QueueOrder = (a, b) =>
  b.spec.Priority - a.spec.Priority || a.submittedSequence - b.submittedSequence;

/** What decides whether a waiting job can go to a node. */
export interface Wants extends Waiting {
  needs: Needs;
}

export interface WaitingJobs {
  readonly order: QueueOrder;
  /**
   * The waiting jobs in order. Once `mayFit` has said no to some wants, every other job with the
   * same ones is passed over unread, so a long queue costs no more than a short one.
   */
  inOrder(mayFit: (wants: Wants) => boolean): Iterable<Job>;
}

interface Lane extends Wants {
  key: string;
  jobs: Job[];
}

/** Jobs that wait for room, in one sorted lane for each distinct set of wants. */
export class WaitingQueue implements WaitingJobs {
  readonly order: QueueOrder;
  readonly #lanes = new Map<string, Lane>();
  readonly #places = new Map<string, { lane: Lane; job: Job }>();

  constructor(order: QueueOrder) {
    this.order = order;
  }

  add(job: Job, waiting: Waiting): void {
    this.delete(job.id);
    const needs = needsOf(job.spec, job.spec.Tasks[0]);
    const key = JSON.stringify([needs, waiting]);
    const lane = this.#lanes.get(key) ?? { key, needs, ...waiting, jobs: [] };
    lane.jobs.splice(this.#indexIn(lane, job), 0, job);
    this.#lanes.set(key, lane);
    this.#places.set(job.id, { lane, job });
  }

  delete(jobId: string): void {
    const place = this.#places.get(jobId);
    if (!place) return;
    const { lane, job } = place;
    lane.jobs.splice(this.#indexIn(lane, job), 1);
    if (lane.jobs.length === 0) this.#lanes.delete(lane.key);
    this.#places.delete(jobId);
  }

  *inOrder(mayFit: (wants: Wants) => boolean): Generator<Job> {
    const cursors = new Map<Lane, number>();
    for (const lane of this.#lanes.values()) if (mayFit(lane)) cursors.set(lane, 0);
    for (;;) {
      let first: { lane: Lane; index: number; job: Job } | undefined;
      for (const [lane, index] of cursors) {
        const job = lane.jobs[index];
        if (job && (!first || this.order(job, first.job) < 0)) first = { lane, index, job };
      }
      if (!first) return;
      if (mayFit(first.lane)) {
        cursors.set(first.lane, first.index + 1);
        yield first.job;
      } else cursors.delete(first.lane);
    }
  }

  /** Where the job stands, or would stand. */
  #indexIn({ jobs }: Lane, job: Job): number {
    let low = 0;
    let high = jobs.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.order(jobs[middle] as Job, job) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
