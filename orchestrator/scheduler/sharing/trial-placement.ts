import type { Execution } from "../../../core/model/execution.ts";
import { lacksMatchingGpus, takenOn, whyFull } from "../../../core/model/fit.ts";
import type { Allocation, Job } from "../../../core/model/job.ts";
import { addUsage, NO_USAGE, type Usage } from "../../../core/model/node.ts";
import { poolOf, queueOf } from "../../../core/model/queue.ts";
import {
  amountOf,
  excessOver,
  kindsOf,
  type Reservation,
  type Resources,
  subtractResources,
  sumResources,
} from "../../../core/model/resources.ts";
import { holdersAhead, usageWith, whyNoCapacity } from "../feasibility/capacity.ts";
import { isAvoided } from "../feasibility/filter-and-rank.ts";
import { whyOverQuota } from "../feasibility/quota.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { allocationsOf, countAlike } from "../plan/queue-usage.ts";
import { fewestOf, isFairToPreempt, preemptionTest, victimsOn } from "./victims.ts";

export interface PlacementRequest {
  partition: number;
  resources: Reservation;
  /** The nodes that can run the partition if they have the capacity, best first. */
  nodes: NodeView[];
}

/** The capacity that a trial may count on, besides what is free now. */
export interface CapacityAssumptions {
  /** Selects the executions that are assumed to end. Preempted ones always are. */
  willEnd?(execution: Execution): boolean;
  mayPreempt?: boolean;
  /** Assumes that the fleet runs nothing. */
  isEmpty?: boolean;
}

/** Tries a job's partitions on nodes, and changes nothing. */
export class TrialPlacement {
  readonly allocations: (Allocation & { partition: number })[] = [];
  readonly victims: Execution[] = [];
  readonly #draft: Draft;
  readonly #job: Job;
  readonly #assumptions: CapacityAssumptions | undefined;
  readonly #taken = new Map<string, Reservation[]>();

  constructor(draft: Draft, job: Job, assumptions?: CapacityAssumptions) {
    this.#draft = draft;
    this.#job = job;
    this.#assumptions = assumptions;
  }

  /** Uses the best node with capacity, or else the one with the fewest victims. Returns whether one was found. */
  place(
    { partition, resources, nodes }: PlacementRequest,
    { spreads }: { spreads: boolean },
  ): boolean {
    const ownOn = ({ node }: NodeView): number => this.#taken.get(node.id)?.length ?? 0;
    const avoided = (view: NodeView): number => Number(isAvoided(view, this.#job));
    const ranked = spreads
      ? nodes.toSorted((a, b) => avoided(a) - avoided(b) || ownOn(a) - ownOn(b))
      : nodes;
    const free = this.#isOverQuota(resources, [])
      ? undefined
      : [...this.#reservedAmong(nodes, resources), ...ranked].find((view) =>
          this.#hasCapacity(view, resources),
        );
    const choice = free ? { view: free, gone: [] } : this.#cheapestOf(ranked, resources);
    if (!choice) return false;
    const { id: nodeId, info } = choice.view.node;
    this.allocations.push({ partition, nodeId, pool: poolOf(info), resources });
    this.#taken.set(nodeId, [...(this.#taken.get(nodeId) ?? []), resources]);
    this.victims.push(...choice.gone);
    return true;
  }

  /** A reservation stays on its node if it can, because a move puts it behind the other reservations. */
  #reservedAmong(nodes: NodeView[], resources: Reservation): NodeView[] {
    if (!this.#job.claim) return [];
    return nodes.filter(({ node }) => {
      const allocation = { nodeId: node.id, resources };
      return (
        countAlike(allocationsOf(this.#job), allocation) > countAlike(this.allocations, allocation)
      );
    });
  }

  #hasCapacity(view: NodeView, demand: Reservation): boolean {
    if (this.#assumptions) return !whyFull(demand, view.node.info, this.#usageLater(view, []));
    return !whyNoCapacity(this.#draft, this.#job, demand, {
      ...view,
      usage: this.#withOwn(view, view.usage),
    });
  }

  #cheapestOf(
    nodes: NodeView[],
    demand: Reservation,
  ): { view: NodeView; gone: Execution[] } | undefined {
    let best: { view: NodeView; gone: Execution[]; priority: number } | undefined;
    for (const view of this.#assumptions?.mayPreempt ? nodes : []) {
      const gone = this.#fewestOn(view, demand);
      if (!gone) continue;
      const priority = Math.max(
        ...gone.map(({ jobId }) => this.#draft.liveJob(jobId)?.spec.Priority ?? 0),
      );
      if (!best || (gone.length - best.gone.length || priority - best.priority) < 0)
        best = { view, gone, priority };
    }
    return best;
  }

  #fewestOn(view: NodeView, demand: Reservation): Execution[] | undefined {
    const [draft, job, { id, info }] = [this.#draft, this.#job, view.node];
    // An ops job or a daemon may have allocations in several pools.
    const inPool = (allocations: Allocation[]): Resources =>
      sumResources(
        allocations.filter(({ pool }) => pool === poolOf(info)).map(({ resources }) => resources),
      );
    const taken = subtractResources(
      sumResources([demand, inPool(this.allocations)]),
      inPool(allocationsOf(job)),
    );
    if (this.victims.length === 0 && !preemptionTest(draft, view.node)(job, taken))
      return undefined;
    const victims = victimsOn(draft, job, id).filter(([each]) => !this.#isGone(each, []));
    if (victims.length === 0) return undefined;
    return fewestOf(victims, {
      isAllowed: (gone) =>
        isFairToPreempt(draft, job, poolOf(info), taken, [...this.victims, ...gone]),
      shortfall: (gone) => {
        const usage = addUsage(this.#usageLater(view, gone), demand, 1);
        const excess = excessOver(takenOn(info, usage), info.capacity);
        const missing = kindsOf(demand)
          .filter((kind) => amountOf(demand, kind) > 0)
          .map((kind) => amountOf(excess, kind) / amountOf(demand, kind));
        const barred =
          Number(usage.executions > info.executionsMax) +
          Number(demand.GPU > 0 && lacksMatchingGpus(info, usage)) +
          Number(this.#isOverQuota(demand, gone));
        return missing.reduce((sum, each) => sum + each, barred);
      },
    });
  }

  #usageLater(view: NodeView, gone: Execution[]): Usage {
    if (this.#assumptions?.isEmpty) return this.#withOwn(view, NO_USAGE);
    const others = holdersAhead(this.#draft, this.#job, view);
    return this.#draft
      .executionsOn(view.node.id)
      .filter((each) => this.#isGone(each, gone))
      .reduce(
        (rest, { resources }) => addUsage(rest, resources, -1),
        this.#withOwn(view, usageWith(view, others)),
      );
  }

  #isGone(execution: Execution, gone: Execution[]): boolean {
    const isIt = ({ id }: Execution): boolean => id === execution.id;
    return (
      execution.eviction !== undefined ||
      this.#assumptions?.willEnd?.(execution) ||
      gone.some(isIt) ||
      this.victims.some(isIt)
    );
  }

  #withOwn({ node }: NodeView, usage: Usage): Usage {
    return (this.#taken.get(node.id) ?? []).reduce((sum, each) => addUsage(sum, each, 1), usage);
  }

  #isOverQuota(demand: Reservation, gone: Execution[]): boolean {
    const queue = queueOf(this.#job.spec);
    const own = [...this.victims, ...gone].filter((each) => each.queue === queue);
    const leaving = this.#assumptions ? [this.#draft.leavingOf(queue)] : [];
    const freed = sumResources([...leaving, ...own.map(({ resources }) => resources)]);
    const total = sumResources([demand, ...this.allocations.map(({ resources }) => resources)]);
    return whyOverQuota(this.#draft, this.#job, total, freed) !== undefined;
  }
}
