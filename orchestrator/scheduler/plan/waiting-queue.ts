import { type Needs, needsOf } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { isPerNode } from "../../../core/model/job-spec.ts";
import { DEFAULT_POOL, queueOf } from "../../../core/model/queue.ts";
import type { Waiting } from "./evaluation.ts";

/** Within one queue: by priority, and then by age or by where it was moved to. It tells any two apart. */
export function inQueueOrder(a: Job, b: Job): number {
  if (a.spec.Priority !== b.spec.Priority) return b.spec.Priority - a.spec.Priority;
  if (a.rank || b.rank) {
    const [first, second] = [rankOf(a), rankOf(b)];
    for (let at = 0; at < Math.max(first.length, second.length); at++)
      if (first[at] !== second[at]) return (first[at] ?? 0) - (second[at] ?? 0);
  }
  return a.submittedSequence - b.submittedSequence;
}

export function rankOf({ rank, submittedSequence }: Job): number[] {
  return rank ?? [submittedSequence];
}

/** Jobs of one queue that wait for the same. If the first has no use for some room, none has. */
export interface Lane extends Waiting {
  /** One for each role. */
  readonly needs: Needs[];
  /** In order. There is at least one. */
  readonly jobs: readonly Job[];
}

export interface WaitingJobs {
  lanes(): Iterable<Lane>;
  /** Absent if the job does not wait. */
  unplacedOf(jobId: string): number[] | undefined;
  /** Among those of its queue and pool, from 1. */
  positionOf(jobId: string): number | undefined;
}

interface OwnLane extends Lane {
  key: string;
  jobs: Job[];
}

/** Jobs that wait for room, in lanes, so that a long queue costs no more than a short one. */
export class WaitingQueue implements WaitingJobs {
  readonly #lanes = new Map<string, OwnLane>();
  readonly #places = new Map<string, { lane: OwnLane; job: Job; unplaced: number[] }>();

  add(job: Job, waiting: Waiting, unplaced: number[] = []): void {
    this.delete(job.id);
    const { spec } = job;
    const needs = spec.Tasks.map((task) => needsOf(spec, task));
    // A gang that runs has use for any room, and one that does not only for room for all.
    const isFormed = job.gang?.formation !== undefined;
    const shape = spec.Gang && [spec.Gang, spec.Tasks.map(({ Count }) => Count), isFormed];
    const passesReservations = isPerNode(spec) && !spec.Preemptible;
    const key = JSON.stringify([queueOf(spec), needs, waiting, shape, passesReservations]);
    const lane = this.#lanes.get(key) ?? { key, needs, ...waiting, jobs: [] };
    lane.jobs.splice(countAhead(lane, job), 0, job);
    this.#lanes.set(key, lane);
    this.#places.set(job.id, { lane, job, unplaced });
  }

  delete(jobId: string): void {
    const place = this.#places.get(jobId);
    if (!place) return;
    const { lane, job } = place;
    lane.jobs.splice(countAhead(lane, job), 1);
    if (lane.jobs.length === 0) this.#lanes.delete(lane.key);
    this.#places.delete(jobId);
  }

  lanes(): Iterable<Lane> {
    return this.#lanes.values();
  }

  unplacedOf(jobId: string): number[] | undefined {
    return this.#places.get(jobId)?.unplaced;
  }

  positionOf(jobId: string): number | undefined {
    const place = this.#places.get(jobId);
    if (!place || !hasUseForCapacity(place.lane)) return undefined;
    const { job } = place;
    let position = 1;
    for (const lane of this.#lanes.values())
      if (hasUseForCapacity(lane) && isSameLine(lane.jobs[0] as Job, job))
        position += countAhead(lane, job);
    return position;
  }
}

/** Not a daemon that lacks only the nodes which can't run it. */
export function hasUseForCapacity({ onlyOn }: Lane): boolean {
  return onlyOn?.length !== 0;
}

/** Where a job's turn is worked out. One that is for every pool takes its turn in the default. */
export function defaultPoolOf({ spec }: Job): string {
  return spec.Pool ?? DEFAULT_POOL;
}

export function isSameLine(a: Job, b: Job): boolean {
  return queueOf(a.spec) === queueOf(b.spec) && defaultPoolOf(a) === defaultPoolOf(b);
}

function countAhead({ jobs }: Lane, job: Job): number {
  let low = 0;
  let high = jobs.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (inQueueOrder(jobs[middle] as Job, job) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}
