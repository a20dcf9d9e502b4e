import { type Execution, isPlaced } from "../../../core/model/execution.ts";
import { isPinned } from "../../../core/model/job-spec.ts";
import { matchesRequired } from "../../../core/model/selectors.ts";
import type { Draft } from "../plan/draft.ts";
import { cancelExecutions } from "./lifecycle.ts";

/**
 * Stops executions whose slots will run again. A node may miss the stop, so where no second copy may
 * run, each slot is pinned to its node until that node has answered a later offer.
 */
export function stopAndPin(
  draft: Draft,
  jobId: string,
  executions: Execution[],
  message: string,
): void {
  const job = draft.liveJob(jobId);
  const pinned = job && isPinned(job.spec) ? executions.filter(isPlaced) : [];
  cancelExecutions(draft, executions, message);
  if (!job || pinned.length === 0) return;
  const sinceSequence = draft.nextSequence();
  const homes = Object.fromEntries(
    pinned.map(({ partition, nodeId }) => [partition, { nodeId, sinceSequence }]),
  );
  draft.amendJob(job, { homes: { ...job.homes, ...homes } });
}

export function unpinNodes(draft: Draft, jobId: string): void {
  const job = draft.liveJob(jobId);
  if (!job?.homes) return;
  const executions = draft.executionsOf(jobId);
  const pinned = Object.entries(job.homes).filter(([index, { nodeId, sinceSequence }]) => {
    const node = draft.node(nodeId)?.node;
    const isUsable =
      node?.membership === "APPROVED" &&
      (job.rollout || matchesRequired(node.info.labels, job.spec.Constraints));
    const hasAnswered = executions.some(
      ({ partition, sequence, run, state }) =>
        partition === Number(index) &&
        sequence > sinceSequence &&
        (run > 0 || state === "Declined"),
    );
    return isUsable && !hasAnswered;
  });
  if (pinned.length < Object.keys(job.homes).length)
    draft.amendJob(job, { homes: pinned.length > 0 ? Object.fromEntries(pinned) : undefined });
}
