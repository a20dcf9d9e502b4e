import { allocate } from "./allocate.ts";
import {
  connectNode,
  jobsAffectedBy,
  removeNode,
  setMembership,
  updateNodeOverrides,
} from "./events/node-changes.ts";
import { moveJob } from "./events/queue-moves.ts";
import { applyReports } from "./events/reports.ts";
import { stopJob, submitJob } from "./job/lifecycle.ts";
import { expireJob, notifyParent } from "./kinds/reconcilers.ts";
import { decideBids } from "./placement/held-bids.ts";
import { catchUp, conflictsWithDeferred, deferEvaluationOf } from "./plan/defer.ts";
import { Draft } from "./plan/draft.ts";
import type { Cause, Evaluation, Moment, Plan } from "./plan/evaluation.ts";
import type { Snapshot } from "./plan/snapshot.ts";
import { steerRollout } from "./rollout/rollout.ts";
import { exposeToPreemption, preemptJob } from "./sharing/preemption.ts";

/** Claims can undo each other. Without them each round only uses up room or jobs, so every plan ends. */
const ROUNDS_WITH_CLAIMS_MAX = 32;

/** Decides what follows from one event. Pure: the same arguments give the same plan. */
export function schedule(snapshot: Snapshot, evaluation: Evaluation, now: Moment): Plan {
  const { id, cause } = evaluation;
  if (cause.type !== "job-due" || !snapshot.deferred.jobIds.has(cause.jobId)) {
    const hasty = new Draft(snapshot, id, now);
    const plan = decide(hasty, evaluation);
    if (!conflictsWithDeferred(hasty, plan)) return plan;
  }
  const thorough = new Draft(snapshot, id, now);
  thorough.mayPostpone = false;
  catchUp(thorough);
  return decide(thorough, evaluation);
}

/**
 * Takes in what happened, ends whatever is over, and only then hands out room, so that room goes
 * to the job that is first in line and not to the job that gave it up.
 */
function decide(draft: Draft, { cause, by }: Evaluation): Plan {
  for (const jobId of takeIn(draft, cause)) {
    const job = draft.liveJob(jobId);
    const isPostponed = job && "nodeId" in cause && deferEvaluationOf(draft, job, cause.nodeId);
    if (!isPostponed) draft.touch(jobId);
  }
  if (by !== undefined) draft.attribute(by);

  // A job that gives up frees room, one that preempts touches others, and a run that ends may let the next begin.
  const counted = new Set<string>();
  let rounds = 0;
  do {
    draft.takesReservations = ++rounds <= ROUNDS_WITH_CLAIMS_MAX;
    const touched = draft.takeTouched();
    for (const jobId of touched) expireJob(draft, jobId);
    allocate(draft, draft.takeFreedCapacity(), touched);
    for (const job of draft.endedJobs().filter(({ id, firedBy }) => firedBy && !counted.has(id))) {
      counted.add(job.id);
      notifyParent(draft, job);
    }
  } while (draft.hasLooseEnds);
  return draft.toPlan();
}

/** Records the cause's facts, and names the jobs that they touch. */
function takeIn(draft: Draft, cause: Cause): string[] {
  switch (cause.type) {
    case "job-submitted":
      submitJob(draft, cause);
      exposeToPreemption(draft, cause.jobId);
      return [cause.jobId];
    case "job-stopped":
      stopJob(draft, cause);
      return [];
    case "job-set-stopped":
      for (const jobId of cause.jobIds) stopJob(draft, { jobId, reason: cause.reason });
      return [];
    case "job-moved":
      moveJob(draft, cause);
      exposeToPreemption(draft, cause.jobId);
      return [cause.jobId];
    case "job-preempted":
      preemptJob(draft, cause);
      return [];
    case "queues-changed":
      for (const { name } of draft.snapshot.queues()) draft.markQuotaFreed(name);
      return draft.snapshot.nodeIds().flatMap((id) => [...draft.snapshot.reservingJobIds(id)]);
    case "node-eased":
      draft.markCapacityFreed(cause.nodeId);
      return [];
    case "rollout-steered":
      steerRollout(draft, cause);
      return [cause.jobId];
    case "node-arranged":
      return updateNodeOverrides(draft, cause);
    case "job-due":
      return [cause.jobId];
    case "bids-decided":
      decideBids(draft, cause);
      return [cause.jobId];
    case "node-enrolled":
      draft.putNode({ ...cause.node, namedSteadyMs: draft.now.steadyMs });
      return [];
    case "node-judged":
      return setMembership(draft, cause);
    case "node-removed":
      return removeNode(draft, cause);
    case "node-connected":
      return connectNode(draft, cause);
    case "node-disconnected":
      return jobsAffectedBy(draft, cause.nodeId);
    case "node-reported": {
      const isDrained = draft.node(cause.nodeId)?.node.arrangement?.drainBySteadyMs !== undefined;
      return [
        ...applyReports(draft, cause),
        ...(isDrained ? jobsAffectedBy(draft, cause.nodeId) : []),
      ];
    }
  }
}
