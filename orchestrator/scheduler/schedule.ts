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
import { recordArtifactTag } from "./events/resolved-tags.ts";
import { stopJob, submitJob } from "./job/lifecycle.ts";
import { expireJob, notifyParent } from "./kinds/reconcilers.ts";
import { decideBids } from "./placement/held-bids.ts";
import { catchUp, conflictsWithDeferred, deferEvaluationOf } from "./plan/defer.ts";
import { Draft } from "./plan/draft.ts";
import type { Cause, Evaluation, Moment, Plan } from "./plan/evaluation.ts";
import type { Snapshot } from "./plan/snapshot.ts";
import { applyRolloutAction } from "./rollout/rollout.ts";
import { exposeToPreemption, preemptJob } from "./sharing/preemption.ts";

/** Reservations can undo each other. Rounds without them only use up capacity, so every plan ends. */
const ROUNDS_WITH_RESERVATIONS_MAX = 32;

/** Decides what follows from one event. The same arguments always give the same plan. */
export function schedule(snapshot: Snapshot, evaluation: Evaluation, now: Moment): Plan {
  const { id, cause } = evaluation;
  if (cause.type !== "job-due" || !snapshot.deferred.jobIds.has(cause.jobId)) {
    const fast = new Draft(snapshot, id, now);
    const plan = decide(fast, evaluation);
    if (!conflictsWithDeferred(fast, plan)) return plan;
  }
  const full = new Draft(snapshot, id, now);
  full.mayDefer = false;
  catchUp(full);
  return decide(full, evaluation);
}

/** Expiry runs before allocation, so freed capacity goes to the first job in line, not to its last user. */
function decide(draft: Draft, { cause, by }: Evaluation): Plan {
  for (const jobId of applyCause(draft, cause)) {
    const job = draft.liveJob(jobId);
    const nodeId = "nodeId" in cause ? cause.nodeId : undefined;
    if (job && nodeId !== undefined && deferEvaluationOf(draft, job, nodeId)) continue;
    if (cause.type === "job-due" && cause.onlyOverdue) draft.touchOverdue(jobId);
    else draft.touch(jobId, nodeId);
  }
  if (by !== undefined) draft.attribute(by);

  // A round can cause another: an ended job frees capacity or wakes its parent, and preemption touches jobs.
  const notified = new Set<string>();
  let rounds = 0;
  do {
    draft.takesReservations = ++rounds <= ROUNDS_WITH_RESERVATIONS_MAX;
    const touched = draft.takeTouched();
    for (const [jobId, touch] of touched) expireJob(draft, jobId, touch);
    const freed = draft.takeFreedCapacity();
    const waiting = freed.nodeIds.length + freed.queues.size > 0 ? draft.waitingJobIds() : [];
    allocate(draft, freed, [...new Set([...touched.keys(), ...waiting])]);
    for (const job of draft.endedJobs().filter(({ id, firedBy }) => firedBy && !notified.has(id))) {
      notified.add(job.id);
      notifyParent(draft, job);
    }
  } while (draft.hasPendingWork);
  return draft.toPlan();
}

/** Records the event in the draft, and returns the IDs of the jobs that it affects. */
function applyCause(draft: Draft, cause: Cause): string[] {
  switch (cause.type) {
    case "job-submitted":
      submitJob(draft, cause);
      exposeToPreemption(draft, cause.jobId);
      return [cause.jobId];
    case "job-stopped":
      stopJob(draft, cause);
      return [];
    case "tag-resolved":
      recordArtifactTag(draft, cause.jobId, cause.tag);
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
      return [...draft.snapshot.reservingJobIds()];
    case "node-memory-freed":
      draft.markCapacityFreed(cause.nodeId);
      return [];
    case "rollout-action-requested":
      applyRolloutAction(draft, cause);
      return [cause.jobId];
    case "node-overrides-set":
      return updateNodeOverrides(draft, cause);
    case "job-due":
      return [cause.jobId];
    case "bids-decided":
      decideBids(draft, cause);
      return [cause.jobId];
    case "node-enrolled":
      draft.putNode({ ...cause.node, namedSteadyMs: draft.now.steadyMs });
      return [];
    case "node-membership-set":
      return setMembership(draft, cause);
    case "node-removed":
      return removeNode(draft, cause);
    case "node-connected":
      return connectNode(draft, cause);
    case "node-disconnected":
      return jobsAffectedBy(draft, cause.nodeId);
    case "node-reported": {
      const isDraining = draft.node(cause.nodeId)?.node.arrangement?.drainBySteadyMs !== undefined;
      return [
        ...applyReports(draft, cause),
        ...(isDraining ? jobsAffectedBy(draft, cause.nodeId) : []),
      ];
    }
  }
}
