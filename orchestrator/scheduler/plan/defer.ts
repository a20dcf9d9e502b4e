// Looking at a job costs as much as it has shares, and each share sends news. So a large job takes its
// news in as it comes, and is looked at a moment later, once for all of it. It loses no turn by that.

import { isLive } from "../../../core/model/execution.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import { isEndless, isPerNode } from "../../../core/model/job-spec.ts";
import { matchesRequired } from "../../../core/model/selectors.ts";
import type { Draft, Openings } from "./draft.ts";
import type { Plan } from "./evaluation.ts";
import { seatsOf } from "./queue-usage.ts";

/** Up to here a look costs about as much as the commit that it is part of. */
const SHARES_LOOKED_AT_ONCE_MAX = 100;
/** About four times what a look costs, so that no job takes more than a fifth of the orchestrator's time. */
const DELAY_MS_PER_SHARE = 0.05;

/** Says whether the job is large enough to wait. If so, the room that it may want waits with it. */
export function postpone(
  draft: Draft,
  { id, spec, targets }: Job,
  room: Partial<Openings>,
): boolean {
  const shares = isPerNode(spec) ? (targets?.length ?? draft.snapshot.nodeCount) : spec.Count;
  // A gang must act before its member's room is handed out.
  if (!draft.mayPostpone || shares <= SHARES_LOOKED_AT_ONCE_MAX || spec.Gang) return false;
  const { nodeIds = [], queues = [] } = room;
  draft.postpone({ jobId: id, delayMs: shares * DELAY_MS_PER_SHARE, nodeIds, queues: [...queues] });
  return true;
}

/** A service or a daemon may want a node without being in line for it yet. Any other job is in line. */
export function postponeNewsOf(draft: Draft, job: Job, nodeId: string): boolean {
  const labels = isEndless(job.spec) && draft.node(nodeId)?.node.info.labels;
  const mayWantIt =
    labels &&
    matchesRequired(labels, job.spec.Constraints) &&
    !draft.executionsOn(nodeId).some(({ jobId }) => jobId === job.id);
  return postpone(draft, job, { nodeIds: mayWantIt ? [nodeId] : [] });
}

/** Does now what was put off. */
export function catchUp(draft: Draft): void {
  const { jobIds, nodeIds, queues } = draft.snapshot.arrears;
  for (const jobId of jobIds) draft.touch(jobId);
  for (const nodeId of nodeIds) draft.markOpening(nodeId);
  for (const queue of queues) draft.markRelief(queue);
}

/** Whether a plan acts on a job that was put off, or gives another job the room that waits for it. */
export function oversteps(draft: Draft, { jobs, followUps, executions }: Plan): boolean {
  const isBehind = (jobId: string): boolean => draft.isPutOff("jobIds", jobId);
  const isWithheld = ({ nodeId }: { nodeId: string }): boolean => draft.isPutOff("nodeIds", nodeId);
  return (
    followUps.some(({ jobId }) => isBehind(jobId)) ||
    jobs.some(({ after }) =>
      isBehind(after.id) ? hasEnded(after.state) : seatsOf(after).some(isWithheld),
    ) ||
    executions.some(
      (each) =>
        each.revision === 1 &&
        isLive(each) &&
        !isBehind(each.jobId) &&
        (isWithheld(each) || draft.isPutOff("queues", each.queue)),
    )
  );
}
