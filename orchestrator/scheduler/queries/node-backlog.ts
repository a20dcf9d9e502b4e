import { type Needs, whyUnfit, whyUnschedulable } from "../../../core/model/fit.ts";
import { roleAt } from "../../../core/model/gang.ts";
import type { Node } from "../../../core/model/node.ts";
import {
  addResources,
  multiplyResources,
  NO_RESOURCES,
  type Resources,
} from "../../../core/model/resources.ts";
import { conditionsOf } from "../plan/node-index.ts";
import type { Snapshot } from "../plan/snapshot.ts";
import { type Lane, nodesAwaitedBy } from "../plan/waiting-queue.ts";

export interface Backlog {
  count: number;
  resources: Resources;
}

/** The work that waits for each node. It remembers its searches, so it must not outlive one reply. */
export class Backlogs {
  readonly #snapshot: Snapshot;
  /** Whether several nodes fit these needs. Without this, a list of nodes would take quadratic time. */
  readonly #hasChoice = new Map<Needs, boolean>();

  constructor(snapshot: Snapshot) {
    this.#snapshot = snapshot;
  }

  /** The work that has not started, and that is offered to the node or that no other node could run. */
  on(node: Node): Backlog {
    const backlog = { count: 0, resources: NO_RESOURCES };
    const add = (resources: Resources, count: number): void => {
      if (count === 0) return;
      backlog.count += count;
      backlog.resources = addResources(backlog.resources, multiplyResources(resources, count));
    };
    for (const { run, resources } of this.#snapshot.executionsOn(node.id))
      if (run === 0) add(resources, 1);
    for (const lane of this.#snapshot.waiting.lanes()) {
      const awaited = nodesAwaitedBy(lane, this.#snapshot);
      for (const [role, needs] of lane.needs.entries())
        if (awaited) add(needs.resources, awaited.has(node.id) ? lane.jobs.length : 0);
        else if (this.#fitsOnly(node, lane, needs))
          add(needs.resources, unplacedIn(this.#snapshot, lane, role));
    }
    return backlog;
  }

  #fitsOnly(node: Node, lane: Lane, needs: Needs): boolean {
    const fits = (each: Node | undefined): boolean =>
      each?.membership === "APPROVED" &&
      lane.notOn?.[each.id] !== each.infoRevision &&
      !whyUnschedulable(needs, each.arrangement)?.final &&
      !whyUnfit(needs, each.info);
    if (this.#hasChoice.get(needs) || !fits(node)) return false;
    const snapshot = this.#snapshot;
    const lists = snapshot.nodeIndex.narrowest(conditionsOf(needs)) ?? [snapshot.nodeIds()];
    const hasChoice = lists.some((ids) =>
      ids.some((id) => id !== node.id && fits(snapshot.node(id))),
    );
    this.#hasChoice.set(needs, hasChoice);
    return !hasChoice;
  }
}

export function unplacedIn(snapshot: Snapshot, lane: Lane, role: number): number {
  return unplacedByJob(snapshot, lane, role).reduce((sum, count) => sum + count, 0);
}

/** For each of the lane's jobs, how many partitions of this role wait for a node. */
export function unplacedByJob(snapshot: Snapshot, { jobs }: Lane, role: number): number[] {
  return jobs.map(
    ({ id, spec }) =>
      snapshot.slotTableOf(id)?.counts.unplaced ??
      (snapshot.waiting.unplacedOf(id) ?? []).filter(
        (partition) => roleAt(spec, partition).task === spec.Tasks[role],
      ).length,
  );
}
