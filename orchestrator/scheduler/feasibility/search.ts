import type { Needs } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { matchesAll, preferencesOf } from "../../../core/model/selectors.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { needsOfJob } from "../plan/job-needs.ts";
import {
  type Condition,
  conditionsOf,
  labelConditionsOf,
  type NodeLists,
  pathConditionsOf,
  seemsToAllow,
  sizeOf,
} from "../plan/node-index.ts";
import type { Obstacle } from "../plan/obstacle.ts";
import {
  blocked,
  hasFailedOrRefused,
  isAvoided,
  type NodeRanking,
  rankNodes,
} from "./filter-and-rank.ts";

/** A search ranks at least this many nodes, so that the best of them is nearly the best of all. */
const SAMPLED_NODES_MIN = 32;
/** A smaller fleet is always ranked whole, so that a job goes to its very best node. */
const RANKED_WHOLE_MAX = 128;

export interface Search {
  /** How many nodes are wanted. */
  count?: number;
  needs?: Needs;
  /** Nodes that don't count towards `count`. */
  isExcluded?(nodeId: string): boolean;
  /** Whether the search may end if the first sample is full, because no other node can have capacity. */
  mayGiveUp?(): boolean;
}

/** Whether a search for this many nodes looks at only a part of the fleet. */
export function samplesFleet({ snapshot }: Draft, count = 1): boolean {
  return snapshot.nodeCount > RANKED_WHOLE_MAX + 4 * count;
}

/**
 * Ranks nodes for a job. In a large fleet, the index gives the nodes that may fit, and the search goes
 * through them only until it has enough. It begins with those that have the job's paths and preferences.
 */
export function searchNodes(draft: Draft, job: Job, search: Search = {}): NodeRanking {
  const { count = 1, needs = needsOfJob(job), isExcluded, mayGiveUp } = search;
  const { snapshot } = draft;
  if (!samplesFleet(draft, count)) return rankNodes(draft, job, draft.nodes(), needs);

  const [preferences, paths] = [preferencesOf(job.spec.Constraints), pathConditionsOf(job.spec)];
  const required = conditionsOf(needs);
  const allowsPaths = (nodeId: string): boolean => {
    const info = draft.nodeRecord(nodeId)?.info;
    return info !== undefined && seemsToAllow(info, paths);
  };
  const failures = draft.executionsOf(job.id).filter(hasFailedOrRefused);
  const failedOn = new Set(failures.map(({ nodeId }) => nodeId));
  const isGood = (view: NodeView): boolean =>
    !isExcluded?.(view.node.id) && !failedOn.has(view.node.id) && !isAvoided(view, job);
  const isGoodWithPaths = (view: NodeView): boolean => isGood(view) && allowsPaths(view.node.id);
  const isIdeal = (view: NodeView): boolean =>
    isGoodWithPaths(view) && matchesAll(view.node.info.labels, preferences);
  // Packing needs the fullest node of all.
  let wanted = job.spec.Placement === "pack" ? Number.POSITIVE_INFINITY : count;

  const scan = new Scan(draft, job, needs, SAMPLED_NODES_MIN + 2 * count, mayGiveUp);
  const listsFor = (conditions: Condition[]): NodeLists =>
    snapshot.nodeIndex.narrowest(conditions) ?? [snapshot.nodeIds()];
  scan.through(
    listsFor([...required, ...paths, ...labelConditionsOf(preferences)]),
    isIdeal,
    wanted,
  );
  if (preferences.length > 0 && scan.ranked.filter(isIdeal).length < count) {
    // Any node may be the one that meets the most preferences.
    if (preferences.length > 1) wanted = Number.POSITIVE_INFINITY;
    scan.through(listsFor([...required, ...paths]), isGoodWithPaths, wanted);
  }
  // A node that allows the paths is worth waiting for, since the others nearly always refuse.
  const mayGetPaths = (): boolean =>
    scan.ranked.some(({ node }) => !isExcluded?.(node.id) && allowsPaths(node.id)) ||
    scan.obstacles.some(({ nodeId, final }) => !final && allowsPaths(nodeId));
  if (paths.length > 0 && !mayGetPaths()) scan.through(listsFor(required), isGood, wanted);
  // If no node fits, those that the job is meant for give the most useful reasons.
  if (scan.ranked.length === 0 && scan.obstacles.every(({ final }) => final)) {
    const meantFor = listsFor(labelConditionsOf(needs.constraints));
    const lists = sizeOf(meantFor) > 0 ? meantFor : [snapshot.nodeIds()];
    for (const nodeIds of lists) scan.add(nodeIds.slice(0, SAMPLED_NODES_MIN));
  }

  const ranked = scan.isInOrder ? scan.ranked : rankNodes(draft, job, scan.ranked, needs).ranked;
  const isPartial = ranked.length === 0 && !scan.hasGivenUp && scan.seen.size < snapshot.nodeCount;
  const others = isPartial ? [blocked("every other node", "does not fit the job", true)] : [];
  return { ranked, usable: [...ranked, ...scan.full], obstacles: [...scan.obstacles, ...others] };
}

/** Filters nodes in samples that double in size, and keeps what it finds. */
class Scan {
  readonly seen = new Set<string>();
  readonly ranked: NodeView[] = [];
  readonly full: NodeView[] = [];
  readonly obstacles: Obstacle[] = [];
  hasGivenUp = false;
  /** Whether all of `ranked` comes from one sample. */
  isInOrder = true;
  readonly #rank: (views: NodeView[]) => NodeRanking;
  readonly #draft: Draft;
  readonly #firstSize: number;
  #mayGiveUp: Search["mayGiveUp"];

  constructor(
    draft: Draft,
    job: Job,
    needs: Needs,
    firstSize: number,
    mayGiveUp: Search["mayGiveUp"],
  ) {
    this.#draft = draft;
    this.#rank = (views) => rankNodes(draft, job, views, needs);
    this.#firstSize = firstSize;
    this.#mayGiveUp = mayGiveUp;
    // The index does not know of changes in this plan, and freed capacity is the likeliest to be free.
    this.add([...draft.everFreedNodeIds, ...draft.changedNodeIds]);
  }

  /** Goes on until `wanted` of the ranked nodes pass `isWanted`, or the lists end. */
  through(lists: NodeLists, isWanted: (view: NodeView) => boolean, wanted: number): void {
    const total = sizeOf(lists);
    const offset = total > 0 ? this.#draft.offsetIn(total) : 0;
    for (let [done, size] = [0, this.#firstSize]; done < total && !this.hasGivenUp; size *= 2) {
      const length = Math.min(size, total - done);
      this.add(Array.from({ length }, (_, at) => itemAt(lists, (offset + done + at) % total)));
      done += length;
      if (this.ranked.filter(isWanted).length >= wanted) return;
      const isFull = this.ranked.length === 0 && this.full.length > 0 && done < total;
      this.hasGivenUp = isFull && this.#mayGiveUp?.() === true;
      this.#mayGiveUp = undefined;
    }
  }

  add(nodeIds: readonly string[]): void {
    const unseen = nodeIds.filter((nodeId) => !this.seen.has(nodeId) && this.seen.add(nodeId));
    if (unseen.length === 0) return;
    const { ranked, usable, obstacles } = this.#rank(
      unseen.flatMap((id) => this.#draft.node(id) ?? []),
    );
    if (ranked.length > 0 && this.ranked.length > 0) this.isInOrder = false;
    for (const [at, view] of usable.entries())
      (at < ranked.length ? this.ranked : this.full).push(view);
    for (const obstacle of obstacles) this.obstacles.push(obstacle);
  }
}

function itemAt(lists: NodeLists, position: number): string {
  let at = position;
  for (const list of lists) {
    if (at < list.length) return list[at] as string;
    at -= list.length;
  }
  throw new RangeError(`the lists have no item at ${position}`);
}
