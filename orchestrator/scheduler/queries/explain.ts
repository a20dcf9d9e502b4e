import { needsOf } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { isFiredCentrally, isPerNode } from "../../../core/model/job-spec.ts";
import { queueOf } from "../../../core/model/queue.ts";
import { describeObstacles, rankNodes } from "../feasibility/filter-and-rank.ts";
import { partitionsOf } from "../job/partitions.ts";
import { Draft } from "../plan/draft.ts";
import type { Moment } from "../plan/evaluation.ts";
import type { Snapshot } from "../plan/snapshot.ts";
import { progressOf, type SlotProgress } from "../rollout/progress.ts";
import { placeGang, whyUnplaced } from "../sharing/gang-placement.ts";

const WAITING = "Waiting for a node";
/** Past this, a list on a large fleet says that a job waits, but not why. */
export const LIST_NODE_CHECKS_MAX = 50_000;
/** Trying this many members of a gang on a node takes about as long as one check of the node. */
const MEMBERS_PER_CHECK = 10;

/** For each node that an ops or daemon job still wants, why it is not running there. */
export function explainWaiting(
  snapshot: Snapshot,
  jobId: string,
  now: Moment,
): Map<string, string> {
  const draft = new Draft(snapshot, "", now);
  const job = draft.liveJob(jobId);
  if (!job || isFiredCentrally(job.spec)) return new Map();
  const views = partitionsOf(draft, job).flatMap(
    ({ status, nodeId }) => (status === "open" && draft.node(nodeId ?? "")) || [],
  );
  const { ranked, obstacles } = rankNodes(draft, job, needsOf(job.spec, job.spec.Tasks[0]), views);
  return new Map([
    ...ranked.map(({ node }) => [node.id, "starts again after a backoff"] as const),
    ...obstacles.map(({ nodeId, reason }) => [nodeId, reason] as const),
  ]);
}

/** Gives a job's message as it is just now. */
export type ExplainJob = (job: Job) => string;

/**
 * A waiting job's stored message is as old as the scheduler's last look at it. After a restart, that
 * was before any node had connected. The function keeps its answers, so it is good for one reply.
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
    const likeness = likenessOf(draft, job);
    const cost = snapshot.nodeCount * checksPerNode(job);
    if (!reasons.has(likeness) && nodeChecks + cost <= nodeChecksMax) {
      nodeChecks += cost;
      reasons.set(likeness, whyWaiting(draft, job));
    }
    return reasons.get(likeness) ?? WAITING;
  };
}

function checksPerNode({ spec: { Gang, Tasks } }: Job): number {
  return Gang ? Tasks.length + Math.ceil(Gang.MinAvailable / MEMBERS_PER_CHECK) : 1;
}

/** The scheduler looks at the other waiting jobs whenever a node comes or goes. */
function waitsForAnyNode(snapshot: Snapshot, { id, spec, state, message, homes }: Job): boolean {
  if (isPerNode(spec) || homes || !snapshot.waiting.unplacedOf(id)?.length) return false;
  return state === "Queued" || message.startsWith(WAITING);
}

/** Jobs for which this is the same wait for the same reason. */
function likenessOf(draft: Draft, { id, spec, claim }: Job): string {
  if (claim || spec.Gang || draft.executionsOf(id).length > 0) return id;
  return JSON.stringify([queueOf(spec), spec.Type, spec.Priority, needsOf(spec, spec.Tasks[0])]);
}

function whyWaiting(draft: Draft, job: Job): string {
  if (job.spec.Gang)
    return `Waiting, since ${whyUnplaced(draft, job, placeGang(draft, job).surveys).reason}`;
  const { ranked, obstacles } = rankNodes(draft, job, needsOf(job.spec, job.spec.Tasks[0]));
  return ranked.length === 0 ? `${WAITING}: ${describeObstacles(obstacles)}` : WAITING;
}

/** How far a service's or a daemon's version has come on each share. */
export function explainRollout(snapshot: Snapshot, jobId: string, now: Moment): SlotProgress[] {
  const draft = new Draft(snapshot, "", now);
  const job = draft.liveJob(jobId);
  return job ? progressOf(draft, job) : [];
}
