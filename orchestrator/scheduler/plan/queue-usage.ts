import { type Execution, isLive } from "../../../core/model/execution.ts";
import { type Allocation, hasEnded, type Job } from "../../../core/model/job.ts";
import { addUsage, type Usage } from "../../../core/model/node.ts";
import { queueOf } from "../../../core/model/queue.ts";
import {
  addResources,
  amountOf,
  kindsOf,
  NO_RESOURCES,
  type Resources,
  sumResources,
} from "../../../core/model/resources.ts";

type Amount = Pick<Allocation, "pool" | "resources">;

/** Amounts of resources, by queue and pool. */
export class Accounts {
  readonly #byQueue = new Map<string, Map<string, Resources>>();

  /** The amount in one pool, or in all pools if none is given. */
  of(queue: string, pool?: string): Resources {
    const byPool = this.#byQueue.get(queue);
    return pool === undefined
      ? sumResources(byPool?.values() ?? [])
      : (byPool?.get(pool) ?? NO_RESOURCES);
  }

  add(queue: string, { pool, resources }: Amount, sign: 1 | -1): void {
    const byPool = this.#byQueue.get(queue) ?? new Map<string, Resources>();
    this.#byQueue.set(queue, byPool.set(pool, addResources(this.of(queue, pool), resources, sign)));
  }
}

interface UsageOptions {
  /** A node's usage before the first change. */
  initialUsage(nodeId: string): Usage;
  /** Called before an amount that counts against the queue's quota changes. */
  beforeCharge(queue: string, pool: string, sign: 1 | -1): void;
}

/**
 * Derives what nodes and queues use from changes to executions and reservations. The live state's
 * accounts hold totals, and a draft's hold what its plan adds to them.
 */
export class UsageTracker {
  readonly used: Accounts = new Accounts();
  /** The part of `used` that is only reserved. */
  readonly reserved: Accounts = new Accounts();
  /** What preempted executions still hold. It is not part of `used`. */
  readonly leaving: Accounts = new Accounts();
  readonly #byNode = new Map<string, Usage>();
  readonly #options: UsageOptions;

  constructor(options: UsageOptions) {
    this.#options = options;
  }

  onNode(nodeId: string): Usage {
    return this.#byNode.get(nodeId) ?? this.#options.initialUsage(nodeId);
  }

  trackExecution(before: Execution | undefined, after: Execution): void {
    // A trigger's run uses the capacity of the execution that fired it.
    if (after.firedBy) return;
    const [from, to] = [this.#accountsOf(before), this.#accountsOf(after)];
    const isResized = before?.resources !== after.resources;
    if (from === to && before?.pool === after.pool && !isResized) return;
    if (before && from) this.#charge(from, before.queue, before, -1);
    if (to) this.#charge(to, after.queue, after, 1);
    if (!from === !to && !isResized) return;
    let usage = this.onNode(after.nodeId);
    if (before && from) usage = addUsage(usage, before.resources, -1);
    if (to) usage = addUsage(usage, after.resources, 1);
    this.#byNode.set(after.nodeId, usage);
  }

  /** Returns whether the job's reservation changed. */
  trackReservation(before: Job | undefined, after: Job): boolean {
    if (allocationsOf(before) === allocationsOf(after)) return false;
    if (before) this.#reserve(before, -1);
    this.#reserve(after, 1);
    return true;
  }

  /** Preempted work counts against its queue's quota until it ends, but not towards its fair share. */
  #accountsOf(execution: Execution | undefined): Accounts | undefined {
    if (!execution || !isLive(execution)) return undefined;
    return execution.eviction ? this.leaving : this.used;
  }

  #reserve(job: Job, sign: 1 | -1): void {
    for (const allocation of allocationsOf(job)) {
      this.#charge(this.used, queueOf(job.spec), allocation, sign);
      this.reserved.add(queueOf(job.spec), allocation, sign);
    }
  }

  #charge(accounts: Accounts, queue: string, amount: Amount, sign: 1 | -1): void {
    this.#options.beforeCharge(queue, amount.pool, sign);
    accounts.add(queue, amount, sign);
  }
}

/** The capacity that is reserved for a job. It counts as its queue's usage. */
export function allocationsOf(job: Job | undefined): Allocation[] {
  return job?.claim && !hasEnded(job.state) ? job.claim.seats : [];
}

/** How many of the allocations have this size and node. */
export function countAlike(
  allocations: Allocation[],
  { nodeId, resources }: Omit<Allocation, "pool">,
): number {
  return allocations.filter(
    (each) =>
      each.nodeId === nodeId &&
      [...kindsOf(resources), ...kindsOf(each.resources)].every(
        (kind) => amountOf(each.resources, kind) === amountOf(resources, kind),
      ),
  ).length;
}
