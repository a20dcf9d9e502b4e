import type { Evaluation, Moment, Plan, Trigger } from "../../core/model/evaluation.ts";
import { countRunEnded } from "./cron-jobs.ts";
import { Draft } from "./draft.ts";
import { handOutRoom } from "./hand-out.ts";
import { decideBids } from "./held-bids.ts";
import { stopJob, submitJob } from "./job-changes.ts";
import { moveJob } from "./moves.ts";
import { arrangeNode, connectNode, jobsAffectedBy, judgeNode, removeNode } from "./node-changes.ts";
import { catchUp, oversteps, postponeNewsOf } from "./postponing.ts";
import { exposeToPreemption, preemptJob } from "./preemption.ts";
import { applyReports } from "./reports.ts";
import { steerRollout } from "./rollout.ts";
import { settleJob } from "./settle-job.ts";
import type { Snapshot } from "./snapshot.ts";

/** Claims can undo each other. Without them each round only uses up room or jobs, so every plan ends. */
const ROUNDS_WITH_CLAIMS_MAX = 32;

/** Decides what follows from one event. Pure: the same arguments give the same plan. */
export function schedule(snapshot: Snapshot, evaluation: Evaluation, now: Moment): Plan {
  const { id, trigger } = evaluation;
  if (trigger.type !== "job-due" || !snapshot.arrears.jobIds.has(trigger.jobId)) {
    const hasty = new Draft(snapshot, id, now);
    const plan = decide(hasty, evaluation);
    if (!oversteps(hasty, plan)) return plan;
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
function decide(draft: Draft, { trigger, by }: Evaluation): Plan {
  for (const jobId of takeIn(draft, trigger)) {
    const job = draft.liveJob(jobId);
    const isPostponed = job && "nodeId" in trigger && postponeNewsOf(draft, job, trigger.nodeId);
    if (!isPostponed) draft.touch(jobId);
  }
  if (by !== undefined) draft.attribute(by);

  // A job that gives up frees room, one that preempts touches others, and a run that ends may let the next begin.
  const counted = new Set<string>();
  let rounds = 0;
  do {
    draft.takesClaims = ++rounds <= ROUNDS_WITH_CLAIMS_MAX;
    const touched = draft.takeTouched();
    for (const jobId of touched) settleJob(draft, jobId);
    handOutRoom(draft, draft.takeOpenings(), touched);
    for (const job of draft.endedJobs().filter(({ id, firedBy }) => firedBy && !counted.has(id))) {
      counted.add(job.id);
      for (const parentId of countRunEnded(draft, job)) draft.touch(parentId);
    }
  } while (draft.hasLooseEnds);
  return draft.toPlan();
}

/** Records the trigger's facts, and names the jobs that they touch. */
function takeIn(draft: Draft, trigger: Trigger): string[] {
  switch (trigger.type) {
    case "job-submitted":
      submitJob(draft, trigger);
      exposeToPreemption(draft, trigger.jobId);
      return [trigger.jobId];
    case "job-stopped":
      stopJob(draft, trigger);
      return [];
    case "job-set-stopped":
      for (const jobId of trigger.jobIds) stopJob(draft, { jobId, reason: trigger.reason });
      return [];
    case "job-moved":
      moveJob(draft, trigger);
      exposeToPreemption(draft, trigger.jobId);
      return [trigger.jobId];
    case "job-preempted":
      preemptJob(draft, trigger);
      return [];
    case "queues-changed":
      for (const { name } of draft.snapshot.queues()) draft.markRelief(name);
      return draft.snapshot.nodeIds().flatMap((id) => [...draft.snapshot.claimantIds(id)]);
    case "node-eased":
      draft.markOpening(trigger.nodeId);
      return [];
    case "rollout-steered":
      steerRollout(draft, trigger);
      return [trigger.jobId];
    case "node-arranged":
      return arrangeNode(draft, trigger);
    case "job-due":
      return [trigger.jobId];
    case "bids-decided":
      decideBids(draft, trigger);
      return [trigger.jobId];
    case "node-enrolled":
      draft.putNode({ ...trigger.node, namedSteadyMs: draft.now.steadyMs });
      return [];
    case "node-judged":
      return judgeNode(draft, trigger);
    case "node-removed":
      return removeNode(draft, trigger);
    case "node-connected":
      return connectNode(draft, trigger);
    case "node-disconnected":
      return jobsAffectedBy(draft, trigger.nodeId);
    case "node-reported": {
      const isDrained = draft.node(trigger.nodeId)?.node.arrangement?.drainBySteadyMs !== undefined;
      return [
        ...applyReports(draft, trigger),
        ...(isDrained ? jobsAffectedBy(draft, trigger.nodeId) : []),
      ];
    }
  }
}
