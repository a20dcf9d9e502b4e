import type { Moment } from "../../core/model/evaluation.ts";
import { needsOf } from "../../core/model/fit.ts";
import { surveyNodes } from "./candidates.ts";
import { Draft } from "./draft.ts";
import { partitionsOf } from "./partitions.ts";
import type { Snapshot } from "./snapshot.ts";

/** For each node that an ops or daemon job still wants, why it is not running there. */
export function explainWaiting(
  snapshot: Snapshot,
  jobId: string,
  now: Moment,
): Map<string, string> {
  const draft = new Draft(snapshot, "", now);
  const job = draft.liveJob(jobId);
  if (!job) return new Map();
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
