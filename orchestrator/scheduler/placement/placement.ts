import { isDeepStrictEqual } from "node:util";
import { blameFor } from "../../../core/base/failure.ts";
import { groupBy } from "../../../core/base/group-by.ts";
import type { Needs } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { kindOf, traitsOf } from "../../../core/model/job-kinds.ts";
import { queueOf } from "../../../core/model/queue.ts";
import { jobAt } from "../../../core/model/rollout.ts";
import { hasBulkInputs } from "../../../core/model/task/task.ts";
import { outranks } from "../feasibility/capacity.ts";
import {
  blocked,
  isAvoided,
  isQuiet,
  preferredAmong,
  rankNodes,
} from "../feasibility/filter-and-rank.ts";
import { countWithinQuota, whyOverQuota } from "../feasibility/quota.ts";
import { samplesFleet, searchNodes } from "../feasibility/search.ts";
import { queueDeadline, skipDeadline } from "../job/deadlines.ts";
import type { OpenPartition } from "../job/partitions.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { needsOfJob } from "../plan/job-needs.ts";
import { pathConditionsOf } from "../plan/node-index.ts";
import type { Obstacle } from "../plan/obstacle.ts";
import { yieldsNode } from "../sharing/reservations.ts";
import { dependsOnData, Offers, type OfferTarget, waveSize } from "./offers.ts";

export interface Placement {
  unplaced: OpenPartition[];
  obstacles: Obstacle[];
}

export function placePartitions(draft: Draft, job: Job, partitions: OpenPartition[]): Placement {
  if (partitions.length === 0) return { unplaced: [], obstacles: [] };
  const groups = groupBy(partitions, ({ version, nodeId }) => `${version} ${nodeId === undefined}`);
  const placements = [...groups.values()].map((own) => {
    const release = jobAt(job, own[0]?.version ?? job.version);
    const place = own[0]?.nodeId === undefined ? placeOnBestNodes : placeOnFixedNodes;
    return place(draft, release, needsOfJob(release), own);
  });
  return {
    unplaced: placements.flatMap(({ unplaced }) => unplaced),
    obstacles: placements.flatMap(({ obstacles }) => obstacles),
  };
}

/** Gives each of the best nodes one partition per round, until the partitions or the nodes run out. */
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
    (partition) => !offerToPreviousNode(draft, job, partition, offers),
  );
  while (unplaced.length > 0) {
    const { ranked: all, obstacles } = searchNodes(draft, job, {
      needs,
      count: unplaced.length * bidders,
      mayGiveUp: () => hasEqualJobWaiting(draft, job, needs),
    });
    // After a failure on the best of the other nodes, an avoided node ranks first and is used.
    const ranked = all[0] && isAvoided(all[0], job) ? all : preferredAmong(all, job);
    // Each remaining node might hold its bid too, so the job would wait far beyond its QueueTimeout.
    const hasTimedOut =
      obstacles.some(({ refusal }) => refusal?.hasLapsed) &&
      unplaced.some((partition) => queueDeadline(job, partition) <= draft.now.steadyMs);
    if (ranked.length === 0 || hasTimedOut) return { unplaced, obstacles };

    const packs = job.spec.Placement === "pack";
    const count = countWithinQuota(
      draft,
      job,
      needs.resources,
      Math.min(unplaced.length, packs ? 1 : ranked.length),
    );
    const chosen = ranked.slice(0, count * bidders);
    if (chosen.some((view) => yieldsNode(draft, job, view))) continue;

    const offer = (view: NodeView, partition: OpenPartition): void => {
      const asksFirst = dependsOnData(job) || (all.length > 1 && isQuiet(draft, view));
      offers.make(view, targetOf(partition), asksFirst);
    };
    const round = unplaced.splice(0, count);
    for (const [rank, view] of chosen.entries())
      offer(view, round[rank % round.length] as OpenPartition);
    for (const partition of bidders > 1 && samplesFleet(draft) ? round : []) {
      const holder = likelyHolder(draft, job, partition);
      const isAsked = chosen.some(
        ({ node }, rank) => node.id === holder?.node.id && round[rank % round.length] === partition,
      );
      if (holder && !isAsked && !yieldsNode(draft, job, holder)) offer(holder, partition);
    }
    // Packing fills this node first, since ranking the fleet again would only find the same node.
    while (packs && bidders === 1 && unplaced[0]) {
      const view = draft.node((chosen[0] as NodeView).node.id) as NodeView;
      if (rankNodes(draft, job, [view], needs).ranked.length === 0) break;
      offer(view, unplaced.shift() as OpenPartition);
    }
  }
  return { unplaced, obstacles: [] };
}

/** In a large fleet, the node that last had a partition's data may be outside the sample. */
function likelyHolder(draft: Draft, job: Job, { index }: OpenPartition): NodeView | undefined {
  const holders = draft.snapshot.dataHolders.of(job.spec, index);
  const views = holders.flatMap((nodeId) => draft.node(nodeId) ?? []);
  return rankNodes(draft, job, views).ranked.find((view) => !isAvoided(view, job));
}

/** Whether a job with the same needs already waits ahead of this new job. If so, no node has capacity. */
function hasEqualJobWaiting({ snapshot }: Draft, job: Job, needs: Needs): boolean {
  if (snapshot.job(job.id) || snapshot.deferred.jobIds.size > 0) return false;
  return [...snapshot.waiting.lanes()].some((lane) => {
    const first = lane.jobs[0] as Job;
    // A batch job that was never offered to a node can only be waiting for capacity.
    const [offer] = snapshot.executionsOf(first.id);
    const waitsForCapacity = !offer && kindOf(first.spec) === "batch";
    const isAhead = queueOf(first.spec) === queueOf(job.spec) && !outranks(job, first);
    if (!waitsForCapacity || !isAhead || !isDeepStrictEqual(lane.needs, [needs])) return false;
    // A job waits for the nodes that allow its paths, even if others are free.
    return isDeepStrictEqual(pathConditionsOf(first.spec), pathConditionsOf(job.spec));
  });
}

/** If a task ended through no fault of its node, that node still has its data and is asked first. */
function offerToPreviousNode(
  draft: Draft,
  job: Job,
  partition: OpenPartition,
  offers: Offers,
): boolean {
  const previous = partition.previousId && draft.execution(job.id, partition.previousId);
  if (!previous || !job.spec.Tasks.some(hasBulkInputs)) return false;
  const view = draft.node(previous.nodeId);
  const wasNodesFault = previous.failure && blameFor(previous.failure) === "system";
  if (!view || wasNodesFault || isAvoided(view, job)) return false;
  if (rankNodes(draft, job, [view]).ranked.length === 0) return false;
  offers.make(view, targetOf(partition), true);
  return true;
}

/** Places slots that each have one possible node. A daemon waits for it, and an ops job may skip it. */
function placeOnFixedNodes(
  draft: Draft,
  job: Job,
  needs: Needs,
  partitions: OpenPartition[],
): Placement {
  const views = partitions.flatMap(({ nodeId = "" }) => draft.node(nodeId) ?? []);
  const obstacleOn = new Map(
    rankNodes(draft, job, views, needs).obstacles.map((each) => [each.nodeId, each]),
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
      (overQuota && {
        ...blocked(view.node.id, overQuota.reason, overQuota.final),
        isOverQuota: true,
      });
    if (!obstacle) {
      offers.make(view, targetOf(partition), maySkip && isQuiet(draft, view));
      continue;
    }
    const skipAt = skipDeadline(job, partition, obstacle, view.presence);
    if (skipAt <= draft.now.steadyMs) {
      const refusal = { reason: obstacle.reason, temporary: false };
      const message = `${view.node.id} ${refusal.reason}`;
      offers.record(view, targetOf(partition), { state: "Skipped", refusal, message });
    } else {
      placement.unplaced.push(partition);
      const untilSteadyMs = Math.min(obstacle.untilSteadyMs, skipAt);
      placement.obstacles.push({ ...obstacle, untilSteadyMs });
    }
  }
  return placement;
}

function targetOf({ index, previousId, readySteadyMs, update }: OpenPartition): OfferTarget {
  return { partition: index, previousId, readySteadyMs, update };
}
