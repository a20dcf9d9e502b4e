import { isDeepStrictEqual } from "node:util";
import { blameFor } from "../../../core/base/failure.ts";
import { groupBy } from "../../../core/base/group-by.ts";
import { type Needs, needsOf } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { kindOf, traitsOf } from "../../../core/model/job-kinds.ts";
import { queueOf } from "../../../core/model/queue.ts";
import { jobAt } from "../../../core/model/rollout.ts";
import { preferencesOf } from "../../../core/model/selectors.ts";
import { hasBulkInputs } from "../../../core/model/task/task.ts";
import { outranks } from "../feasibility/capacity.ts";
import { type NodeRanking, type Obstacle, rankNodes } from "../feasibility/filter-and-rank.ts";
import { countWithinQuota, whyOverQuota } from "../feasibility/quota.ts";
import { NEVER, queueDeadline, skipDeadline } from "../job/deadlines.ts";
import type { OpenPartition } from "../job/partitions.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { yieldsNode } from "../sharing/reservations.ts";
import { dependsOnData, Offers, type Slot, waveSize } from "./offers.ts";

/** A node that has been quiet for longer may have lost its link without anyone noticing yet. */
const FRESH_CONTACT_MS = 5000;
const SAMPLED_NODES_MIN = 64;

export interface Placement {
  unplaced: OpenPartition[];
  obstacles: Obstacle[];
}

export function placePartitions(draft: Draft, job: Job, partitions: OpenPartition[]): Placement {
  if (partitions.length === 0) return { unplaced: [], obstacles: [] };
  const groups = groupBy(partitions, ({ version, nodeId }) => `${version} ${nodeId === undefined}`);
  const placements = [...groups.values()].map((own) => {
    const release = jobAt(job, own[0]?.version ?? job.version);
    const place = own[0]?.nodeId === undefined ? placeOnBestNodes : placeOnOwnNodes;
    return place(draft, release, needsOf(release.spec, release.spec.Tasks[0]), own);
  });
  return {
    unplaced: placements.flatMap(({ unplaced }) => unplaced),
    obstacles: placements.flatMap(({ obstacles }) => obstacles),
  };
}

/** Gives partitions to the best nodes, one each per round, until either runs out. */
function placeOnBestNodes(
  draft: Draft,
  job: Job,
  needs: Needs,
  partitions: OpenPartition[],
): Placement {
  const offers = new Offers(draft, job);
  const refusals = draft.executionsOf(job.id).filter(({ refusal }) => refusal).length;
  const bidders = waveSize(job, Math.floor(refusals / job.spec.Count));
  const unplaced = partitions.filter(
    (partition) => !returnToData(draft, job, needs, partition, offers),
  );
  while (unplaced.length > 0) {
    const { ranked, obstacles } = rankNodesFor(draft, job, needs, unplaced.length);
    // The other nodes might each hold a bid in their turn, and the wait would never end.
    const hasWaitedInVain =
      obstacles.some(({ refusal }) => refusal?.hasLapsed) &&
      unplaced.some((partition) => queueDeadline(job, partition) <= draft.now.steadyMs);
    if (ranked.length === 0 || hasWaitedInVain) return { unplaced, obstacles };

    const packs = job.spec.Placement === "pack";
    const count = countWithinQuota(
      draft,
      job,
      needs.resources,
      Math.min(unplaced.length, packs ? 1 : ranked.length),
    );
    const chosen = ranked.slice(0, count * bidders);
    if (chosen.some((view) => yieldsNode(draft, job, view))) continue;

    const round = unplaced.splice(0, count);
    chosen.forEach((view, rank) => {
      const asksFirst = dependsOnData(job) || (ranked.length > 1 && isQuiet(draft, view));
      offers.make(view, slotOf(round[rank % round.length] as OpenPartition), asksFirst);
    });
    // Ranking the fleet anew for each partition would only find the same node.
    const fullest = packs && bidders === 1 ? (chosen[0] as NodeView).node.id : undefined;
    while (
      fullest &&
      unplaced[0] &&
      rankNodes(draft, job, needs, [draft.node(fullest) as NodeView]).ranked[0]
    ) {
      const view = draft.node(fullest) as NodeView;
      offers.make(
        view,
        slotOf(unplaced.shift() as OpenPartition),
        ranked.length > 1 && isQuiet(draft, view),
      );
    }
  }
  return { unplaced, obstacles: [] };
}

/** In a large fleet the best of a few will do, unless the job asks for the best of all. A miss reads every node. */
function rankNodesFor(draft: Draft, job: Job, needs: Needs, count: number): NodeRanking {
  const size = SAMPLED_NODES_MIN + 2 * count;
  const isChoosy =
    dependsOnData(job) ||
    job.spec.Placement === "pack" ||
    preferencesOf(job.spec.Constraints).length > 0;
  if (!isChoosy && draft.snapshot.nodeCount > 2 * size) {
    const sample = rankNodes(draft, job, needs, draft.someNodes(size));
    const isFull = sample.ranked.length === 0 && sample.usable.length > 0;
    if (sample.ranked.length >= count || (isFull && joinsItsLike(draft, job, needs))) return sample;
  }
  return rankNodes(draft, job, needs);
}

/** Whether a new job only needs what another already waits for. Then no node has room for it. */
function joinsItsLike({ snapshot }: Draft, job: Job, needs: Needs): boolean {
  if (snapshot.job(job.id) || snapshot.deferred.jobIds.size > 0) return false;
  return [...snapshot.waiting.lanes()].some((lane) => {
    const first = lane.jobs[0] as Job;
    // No node has had a say about it, so only room can be what it lacks.
    const [offer] = snapshot.executionsOf(first.id);
    const waitsForCapacity = !offer && kindOf(first.spec) === "batch";
    const isAhead = queueOf(first.spec) === queueOf(job.spec) && !outranks(job, first);
    return waitsForCapacity && isAhead && isDeepStrictEqual(lane.needs, [needs]);
  });
}

/** A task that ended by its own doing has left its data on its node, so that one is asked first. */
function returnToData(
  draft: Draft,
  job: Job,
  needs: Needs,
  partition: OpenPartition,
  offers: Offers,
): boolean {
  const previous = partition.previousId && draft.execution(job.id, partition.previousId);
  if (!previous || !hasBulkInputs(job.spec.Tasks[0])) return false;
  const view = draft.node(previous.nodeId);
  const wasNodesFault = previous.failure && blameFor(previous.failure) === "system";
  if (!view || wasNodesFault || rankNodes(draft, job, needs, [view]).ranked.length === 0)
    return false;
  offers.make(view, slotOf(partition), true);
  return true;
}

/** Each partition has its one node. A daemon waits for it, and an ops job skips it in the end. */
function placeOnOwnNodes(
  draft: Draft,
  job: Job,
  needs: Needs,
  partitions: OpenPartition[],
): Placement {
  const views = partitions.flatMap(({ nodeId = "" }) => draft.node(nodeId) ?? []);
  const obstacleOn = new Map(
    rankNodes(draft, job, needs, views).obstacles.map((each) => [each.nodeId, each]),
  );
  const offers = new Offers(draft, job);
  const placement: Placement = { unplaced: [], obstacles: [] };
  const maySkip = traitsOf(job.spec).skipsNodes ?? false;

  for (const partition of partitions) {
    const view = draft.node(partition.nodeId ?? "");
    if (!view) continue;
    const overQuota = whyOverQuota(draft, job, needs.resources);
    const obstacle =
      obstacleOn.get(view.node.id) ??
      (overQuota && { ...overQuota, nodeId: view.node.id, untilSteadyMs: NEVER });
    if (!obstacle) {
      offers.make(view, slotOf(partition), maySkip && isQuiet(draft, view));
      continue;
    }
    const skipAt = skipDeadline(job, partition, obstacle, view.presence);
    if (skipAt <= draft.now.steadyMs) {
      const refusal = { reason: obstacle.reason, temporary: false };
      offers.record(view, slotOf(partition), {
        state: "Skipped",
        refusal,
        message: `${view.node.id} ${refusal.reason}`,
      });
    } else {
      placement.unplaced.push(partition);
      placement.obstacles.push({
        ...obstacle,
        untilSteadyMs: Math.min(obstacle.untilSteadyMs, skipAt),
      });
    }
  }
  return placement;
}

/** A bid that goes unanswered can be withdrawn; an assignment can't, as it may have started. */
function isQuiet({ now }: Draft, { presence }: NodeView): boolean {
  return now.steadyMs - (presence.heardSteadyMs ?? 0) > FRESH_CONTACT_MS;
}

function slotOf({ index, previousId, readySteadyMs, update }: OpenPartition): Slot {
  return { partition: index, previousId, readySteadyMs, update };
}
