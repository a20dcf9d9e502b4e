import type { Evaluation, Moment, Plan, Trigger } from "../../core/model/evaluation.ts";
import { whyFull, whyUnfit } from "../../core/model/fit.ts";
import type { Job } from "../../core/model/job.ts";
import { advanceJob } from "./advance-job.ts";
import { Draft } from "./draft.ts";
import { decideBids } from "./held-bids.ts";
import { stopJob, submitJob } from "./job-changes.ts";
import { connectNode, jobsAffectedBy } from "./node-changes.ts";
import { applyReports } from "./reports.ts";
import { settleJob } from "./settle-job.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Wants } from "./waiting-queue.ts";

/**
 * Decides what follows from one event. Pure: the same arguments give the same plan.
 *
 * It takes in what happened, ends whatever is over, and only then hands out room, so that room goes
 * to the job that is first in line and not to the job that gave it up.
 */
export function schedule(snapshot: Snapshot, { id, trigger }: Evaluation, now: Moment): Plan {
  const draft = new Draft(snapshot, id, now);
  const touched = [...new Set(takeIn(draft, trigger))];
  for (const jobId of touched) settleJob(draft, jobId);

  handOutRoom(draft, draft.takeOpenings(), touched);
  // A job that gives up frees the room of its other partitions.
  for (let more = draft.takeOpenings(); more.length > 0; more = draft.takeOpenings()) {
    handOutRoom(draft, more, []);
  }
  return draft.toPlan();
}

/** Records the trigger's facts, and names the jobs that they touch. */
function takeIn(draft: Draft, trigger: Trigger): string[] {
  switch (trigger.type) {
    case "job-submitted":
      submitJob(draft, trigger);
      return [trigger.jobId];
    case "job-stopped":
      stopJob(draft, trigger);
      return [];
    case "job-due":
      return [trigger.jobId];
    case "bids-decided":
      decideBids(draft, trigger);
      return [trigger.jobId];
    case "node-enrolled":
      draft.putNode(trigger.node);
      return [];
    case "node-connected":
      return connectNode(draft, trigger);
    case "node-disconnected":
      return jobsAffectedBy(draft, trigger.nodeId);
    case "node-reported":
      return applyReports(draft, trigger);
  }
}

/** Advances the touched jobs, and the waiting ones that fit an opening, all in the queue's order. */
function handOutRoom(draft: Draft, openings: string[], touchedIds: string[]): void {
  const { waiting } = draft.snapshot;
  const touched = touchedIds.flatMap((jobId) => draft.liveJob(jobId) ?? []).sort(waiting.order);
  const mayFit = (wants: Wants): boolean => openings.some((id) => hasRoom(draft, id, wants));

  let next = 0;
  const advanceTouchedUpTo = (limit: Job | undefined): void => {
    for (let job = touched[next]; job; job = touched[++next]) {
      if (limit && waiting.order(job, limit) > 0) return;
      advanceJob(draft, job.id);
    }
  };
  for (const job of openings.length > 0 ? waiting.inOrder(mayFit) : []) {
    advanceTouchedUpTo(job);
    if (!touchedIds.includes(job.id)) advanceJob(draft, job.id);
  }
  advanceTouchedUpTo(undefined);
}

function hasRoom(draft: Draft, nodeId: string, { needs, onlyOn, notOn }: Wants): boolean {
  const view = draft.node(nodeId);
  if (!view?.presence.connected || onlyOn?.includes(nodeId) === false) return false;
  if (notOn?.[nodeId] === view.node.infoRevision) return false;
  const { info } = view.node;
  return !whyUnfit(needs, info) && !whyFull(needs.resources, info, view.usage);
}
