import { needsOf } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { kindOf, traitsOf } from "../../../core/model/job-kinds.ts";
import { queueOf } from "../../../core/model/queue.ts";
import {
  isWaitingForNode,
  WAITING_FOR_NODE,
  waitingForNode,
  waitingSince,
} from "../../../core/model/status-messages.ts";
import { describeObstacles, rankNodes } from "../feasibility/filter-and-rank.ts";
import { searchNodes } from "../feasibility/search.ts";
import { matchingNodes, partitionsOf } from "../job/partitions.ts";
import { Draft } from "../plan/draft.ts";
import type { Moment } from "../plan/evaluation.ts";
import type { Snapshot } from "../plan/snapshot.ts";
import { progressOf, type SlotProgress } from "../rollout/progress.ts";
import { placeGang, whyUnplaced } from "../sharing/gang-placement.ts";

/** Past this many checks, a list says that a job waits, but not why. */
export const LIST_NODE_CHECKS_MAX = 50_000;
/** Trying this many members of a gang on a node takes about as long as one check of the node. */
const MEMBERS_PER_CHECK = 10;

/** The nodes that a live ops job or daemon is for, sorted by name. It is empty for any other job. */
export function slotNodesOf(snapshot: Snapshot, jobId: string, now: Moment): readonly string[] {
  const job = snapshot.job(jobId);
  if (!job || !traitsOf(job.spec).isPerNode) return [];
  return job.targets ?? matchingNodes(new Draft(snapshot, "", now), job.spec);
}

/** Asks about a job that goes on. With `nodeIds`, an ops job or a daemon shows only those nodes' slots. */
function ask<T>(
  snapshot: Snapshot,
  { jobId, now, nodeIds }: { jobId: string; now: Moment; nodeIds: Iterable<string> | undefined },
  question: (draft: Draft, job: Job) => T,
): T | undefined {
  const draft = new Draft(snapshot, "", now);
  const job = draft.liveJob(jobId);
  if (!job || job.ending || traitsOf(job.spec).hasChildren) return undefined;
  if (!nodeIds || !traitsOf(job.spec).isPerNode) return question(draft, job);
  return draft.withinSlots(jobId, new Set(nodeIds), () => question(draft, job));
}

/** For each node that a job still wants, why it is not running there. */
export function explainWaiting(
  snapshot: Snapshot,
  jobId: string,
  now: Moment,
  nodeIds?: Iterable<string>,
): Map<string, string> {
  return ask(snapshot, { jobId, now, nodeIds }, whyNotRunning) ?? new Map();
}

function whyNotRunning(draft: Draft, job: Job): Map<string, string> {
  const views = partitionsOf(draft, job).flatMap(
    ({ status, nodeId }) => (status === "open" && draft.node(nodeId ?? "")) || [],
  );
  const { ranked, obstacles } = rankNodes(draft, job, views);
  return new Map([
    ...ranked.map(({ node }) => [node.id, "starts again after a backoff"] as const),
    ...obstacles.map(({ nodeId, reason }) => [nodeId, reason] as const),
  ]);
}

/** Returns a job's up-to-date message. */
export type ExplainJob = (job: Job) => string;

/**
 * A waiting job's stored message dates from its last evaluation, which after a restart was before
 * any node had connected. The returned function caches its results, so use it for one reply only.
 */
export function jobExplainer(
  snapshot: Snapshot,
  now: Moment,
  nodeChecksMax = Number.POSITIVE_INFINITY,
): ExplainJob {
  const draft = new Draft(snapshot, "", now);
  const reasons = new Map<string, string>();
  let nodeChecks = 0;
  return (asked) => {
    const job = snapshot.job(asked.id);
    if (job?.revision !== asked.revision || job.version !== asked.version) return asked.message;
    if (!waitsForAnyNode(snapshot, job)) return job.message;
    const key = cacheKeyOf(draft, job);
    const cost = snapshot.nodeCount * checksPerNode(job);
    if (!reasons.has(key) && nodeChecks + cost <= nodeChecksMax) {
      nodeChecks += cost;
      reasons.set(key, whyWaiting(draft, job));
    }
    return reasons.get(key) ?? WAITING_FOR_NODE;
  };
}

function checksPerNode({ spec: { Gang, Tasks } }: Job): number {
  return Gang ? Tasks.length + Math.ceil(Gang.MinAvailable / MEMBERS_PER_CHECK) : 1;
}

/** Other waiting jobs are evaluated whenever a node comes or goes, so their messages are current. */
function waitsForAnyNode(snapshot: Snapshot, { id, spec, state, message, homes }: Job): boolean {
  if (traitsOf(spec).isPerNode || homes || !snapshot.waiting.unplacedOf(id)?.length) return false;
  return state === "Queued" || isWaitingForNode(message);
}

/** Jobs with the same key wait for the same reason. */
function cacheKeyOf(draft: Draft, { id, spec, claim }: Job): string {
  if (claim || traitsOf(spec).isAllOrNothing || draft.executionsOf(id).length > 0) return id;
  return JSON.stringify([queueOf(spec), kindOf(spec), spec.Priority, needsOf(spec, spec.Tasks[0])]);
}

function whyWaiting(draft: Draft, job: Job): string {
  if (traitsOf(job.spec).isAllOrNothing)
    return waitingSince(whyUnplaced(draft, job, placeGang(draft, job).rankings).reason);
  const { ranked, obstacles } = searchNodes(draft, job);
  return ranked.length === 0 ? waitingForNode(describeObstacles(obstacles)) : WAITING_FOR_NODE;
}

/** The progress of a service's or a daemon's rollout in each slot. */
export function explainRollout(
  snapshot: Snapshot,
  jobId: string,
  now: Moment,
  nodeIds?: Iterable<string>,
): SlotProgress[] {
  return ask(snapshot, { jobId, now, nodeIds }, progressOf) ?? [];
}
