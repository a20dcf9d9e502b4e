import type { Moment } from "../../core/model/evaluation.ts";
import { needsOf } from "../../core/model/fit.ts";
import { isFiredCentrally, isPerNode } from "../../core/model/job-spec.ts";
import { describeObstacles, surveyNodes } from "./candidates.ts";
import { Draft } from "./draft.ts";
import { seatGang, whyUnseated } from "./gang-seating.ts";
import { partitionsOf } from "./partitions.ts";
import { progressOf, type ShareProgress } from "./rollout-progress.ts";
import type { Snapshot } from "./snapshot.ts";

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
  const { ranked, obstacles } = surveyNodes(
    draft,
    job,
    needsOf(job.spec, job.spec.Tasks[0]),
    views,
  );
  return new Map([
    ...ranked.map(({ node }) => [node.id, "starts again after a backoff"] as const),
    ...obstacles.map(({ nodeId, reason }) => [nodeId, reason] as const),
  ]);
}

/** Why a queued job waits just now. Its own message is as old as the last time that there was room for it. */
export function explainQueued(snapshot: Snapshot, jobId: string, now: Moment): string | undefined {
  const draft = new Draft(snapshot, "", now);
  const job = draft.liveJob(jobId);
  if (job?.state !== "Queued" || isPerNode(job.spec) || !snapshot.waiting.unplacedOf(jobId)?.length)
    return undefined;
  if (job.spec.Gang)
    return `Waiting, since ${whyUnseated(draft, job, seatGang(draft, job).surveys).reason}`;
  const { ranked, obstacles } = surveyNodes(draft, job, needsOf(job.spec, job.spec.Tasks[0]));
  return ranked.length === 0 ? `Waiting for a node: ${describeObstacles(obstacles)}` : undefined;
}

/** How far a service's or a daemon's version has come on each share. */
export function explainRollout(snapshot: Snapshot, jobId: string, now: Moment): ShareProgress[] {
  const draft = new Draft(snapshot, "", now);
  const job = draft.liveJob(jobId);
  return job ? progressOf(draft, job) : [];
}
