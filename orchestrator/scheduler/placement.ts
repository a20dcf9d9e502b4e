import { blameFor } from "../../core/model/failure.ts";
import { type Needs, needsOf } from "../../core/model/fit.ts";
import { isPerNode, type Job } from "../../core/model/job.ts";
import { hasBulkInputs } from "../../core/model/task.ts";
import { type Obstacle, surveyNodes } from "./candidates.ts";
import { queueDeadline, skipDeadline } from "./deadlines.ts";
import type { Draft, NodeView } from "./draft.ts";
import { NOT_APPROVED_IN_TIME } from "./held-bids.ts";
import { dependsOnData, Offers, type Slot, waveSize } from "./offers.ts";
import type { OpenPartition } from "./partitions.ts";

/** A node that has been quiet for longer may have lost its link without anyone noticing yet. */
const FRESH_CONTACT_MS = 5000;

export interface Placement {
  unplaced: OpenPartition[];
  obstacles: Obstacle[];
}

export function placePartitions(draft: Draft, job: Job, partitions: OpenPartition[]): Placement {
  if (partitions.length === 0) return { unplaced: [], obstacles: [] };
  const place = isPerNode(job.spec) ? placeOnOwnNodes : placeOnBestNodes;
  return place(draft, job, needsOf(job.spec, job.spec.Tasks[0]), partitions);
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
    const { ranked, obstacles } = surveyNodes(draft, job, needs);
    // The other nodes might each hold a bid in their turn, and the wait would never end.
    const hasWaitedInVain =
      obstacles.some(({ reason }) => reason === NOT_APPROVED_IN_TIME) &&
      unplaced.some((partition) => queueDeadline(job, partition) <= draft.now.steadyMs);
    if (ranked.length === 0 || hasWaitedInVain) return { unplaced, obstacles };

    const round = unplaced.splice(0, ranked.length);
    ranked.slice(0, round.length * bidders).forEach((view, rank) => {
      const asksFirst = dependsOnData(job) || (ranked.length > 1 && isQuiet(draft, view));
      offers.make(view, slotOf(round[rank % round.length] as OpenPartition), asksFirst);
    });
  }
  return { unplaced, obstacles: [] };
}

/** A task that ended by its own doing has left its data on its node, so that one is asked first. */
function returnToData(
  draft: Draft,
  job: Job,
  needs: Needs,
  partition: OpenPartition,
  offers: Offers,
): boolean {
  const previous = draft.execution(job.id, partition.previousId ?? "");
  if (!previous || !hasBulkInputs(job.spec.Tasks[0])) return false;
  const view = draft.node(previous.nodeId);
  const wasNodesFault = previous.failure && blameFor(previous.failure) === "system";
  if (!view || wasNodesFault || surveyNodes(draft, job, needs, [view]).ranked.length === 0)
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
    surveyNodes(draft, job, needs, views).obstacles.map((each) => [each.nodeId, each]),
  );
  const offers = new Offers(draft, job);
  const placement: Placement = { unplaced: [], obstacles: [] };

  for (const partition of partitions) {
    const view = draft.node(partition.nodeId ?? "");
    if (!view) continue;
    const obstacle = obstacleOn.get(view.node.id);
    if (!obstacle) {
      offers.make(view, slotOf(partition), job.spec.Type === "ops" && isQuiet(draft, view));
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

function slotOf({ index, previousId, readySteadyMs }: OpenPartition): Slot {
  return { partition: index, previousId, readySteadyMs };
}
