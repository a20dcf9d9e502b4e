import { type Execution, isLive } from "../../../core/model/execution.ts";
import { type Allocation, hasEnded, type Job } from "../../../core/model/job.ts";
import {
  addResources,
  NO_RESOURCES,
  RESOURCE_KINDS,
  type Resources,
  sumResources,
} from "../../../core/model/resources.ts";

/** Amounts of resources, by queue and pool. */
export class Accounts {
  readonly #byQueue = new Map<string, Map<string, Resources>>();

  /** Without a pool, in all of them. */
  of(queue: string, pool?: string): Resources {
    const byPool = this.#byQueue.get(queue);
    return pool === undefined
      ? sumResources(byPool?.values() ?? [])
      : (byPool?.get(pool) ?? NO_RESOURCES);
  }

  add(
    queue: string,
    { pool, resources }: Pick<Allocation, "pool" | "resources">,
    sign: 1 | -1,
  ): void {
    const byPool = this.#byQueue.get(queue) ?? new Map<string, Resources>();
    this.#byQueue.set(queue, byPool.set(pool, addResources(this.of(queue, pool), resources, sign)));
  }
}

/** Preempted work no longer counts as its queue's share, since its room is as good as handed over. */
export function isCharged(execution: Execution | undefined): boolean {
  return execution !== undefined && isLive(execution) && !execution.eviction && !execution.firedBy;
}

/** It still counts against its queue's quota, for as long as its grace lasts. */
export function isLeaving(execution: Execution | undefined): boolean {
  return execution?.eviction !== undefined && isLive(execution);
}

/** Room that is kept for a job counts as its queue's. */
export function allocationsOf(job: Job | undefined): Allocation[] {
  return job?.claim && !hasEnded(job.state) ? job.claim.seats : [];
}

/** How many of the seats are of this size on this node. */
export function countAlike(
  allocations: Allocation[],
  { nodeId, resources }: Omit<Allocation, "pool">,
): number {
  return allocations.filter(
    (each) =>
      each.nodeId === nodeId &&
      RESOURCE_KINDS.every((kind) => each.resources[kind] === resources[kind]),
  ).length;
}
