import { type Needs, needsOf } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { isPerNode } from "../../../core/model/job-spec.ts";
import { DEFAULT_POOL, queueOf } from "../../../core/model/queue.ts";
import { mainTasksOf } from "../../../core/model/task/lifecycle.ts";
import type { Waiting } from "./evaluation.ts";
import { needsOfJob } from "./job-needs.ts";
import type { SlotTable } from "./slot-table.ts";

/** Orders a queue's jobs by priority, and then by age or by where they were moved. No two jobs tie. */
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

/** A lane holds one queue's waiting jobs that have the same needs. If the first does not fit, none does. */
export interface Lane extends Waiting {
  /** The needs of each role. */
  readonly needs: Needs[];
  /** At least one job, in queue order. */
  readonly jobs: readonly Job[];
}

export interface WaitingJobs {
  lanes(): Iterable<Lane>;
  /** The partitions that wait for a node, or nothing if the job does not wait. */
  unplacedOf(jobId: string): number[] | undefined;
  /** The job's position among the waiting jobs of its queue and pool, from 1. */
  positionOf(jobId: string): number | undefined;
}

interface MutableLane extends Lane {
  key: string;
  jobs: Job[];
}

/** Jobs that wait for capacity. They are grouped in lanes, so that a long queue costs no more than a short one. */
export class WaitingQueue implements WaitingJobs {
  readonly #lanes = new Map<string, MutableLane>();
  readonly #entries = new Map<string, { lane: MutableLane; job: Job; unplaced: number[] }>();

  add(job: Job, waiting: Waiting, unplaced: number[] = []): void {
    this.delete(job.id);
    const { spec } = job;
    const needs = spec.Gang
      ? mainTasksOf(spec).map((task) => needsOf(spec, task))
      : [needsOfJob(job)];
    // A running gang can use capacity for one member. Any other gang needs capacity for all.
    const isFormed = job.gang?.formation !== undefined;
    const shape = spec.Gang && [spec.Gang, spec.Tasks.map(({ Count }) => Count), isFormed];
    const passesReservations = isPerNode(spec) && !spec.Preemptible;
    const key = JSON.stringify([queueOf(spec), needs, waiting, shape, passesReservations]);
    const lane = this.#lanes.get(key) ?? { key, needs, ...waiting, jobs: [] };
    lane.jobs.splice(countAhead(lane, job), 0, job);
    this.#lanes.set(key, lane);
    this.#entries.set(job.id, { lane, job, unplaced });
  }

  delete(jobId: string): void {
    const entry = this.#entries.get(jobId);
    if (!entry) return;
    const { lane, job } = entry;
    lane.jobs.splice(countAhead(lane, job), 1);
    if (lane.jobs.length === 0) this.#lanes.delete(lane.key);
    this.#entries.delete(jobId);
  }

  lanes(): Iterable<Lane> {
    return this.#lanes.values();
  }

  unplacedOf(jobId: string): number[] | undefined {
    return this.#entries.get(jobId)?.unplaced;
  }

  positionOf(jobId: string): number | undefined {
    const entry = this.#entries.get(jobId);
    if (!entry || !hasUseForCapacity(entry.lane)) return undefined;
    const { job } = entry;
    let position = 1;
    for (const lane of this.#lanes.values())
      if (hasUseForCapacity(lane) && hasSameQueueAndPool(lane.jobs[0] as Job, job))
        position += countAhead(lane, job);
    return position;
  }
}

const awaited = new WeakMap<Lane, ReadonlySet<string>>();

/** The only nodes that each of the lane's jobs waits for, or nothing if any node will do. */
export function nodesAwaitedBy(
  lane: Lane,
  tables: { slotTableOf(jobId: string): SlotTable | undefined },
): ReadonlySet<string> | undefined {
  if (lane.slotsOf !== undefined) return tables.slotTableOf(lane.slotsOf)?.temporary ?? new Set();
  if (lane.onlyOn && !awaited.has(lane)) awaited.set(lane, new Set(lane.onlyOn));
  return awaited.get(lane);
}

/** False for a daemon that is missing only from nodes that can't run it. */
export function hasUseForCapacity({ onlyOn }: Lane): boolean {
  return onlyOn?.length !== 0;
}

/** The pool whose fair shares order the job. A job that may run in any pool uses the default pool. */
export function defaultPoolOf({ spec }: Job): string {
  return spec.Pool ?? DEFAULT_POOL;
}

export function hasSameQueueAndPool(a: Job, b: Job): boolean {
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
