import type { Job } from "../../../core/model/job.ts";
import { type JobKind, kindOf, traitsOf } from "../../../core/model/job-kinds.ts";
import type { Draft, Touch } from "../plan/draft.ts";
import type { Reconciler } from "../reconcile/reconciler.ts";
import { batch } from "./batch.ts";
import { cron } from "./cron.ts";
import { ending } from "./ending.ts";
import { gang } from "./gang/gang.ts";
import { daemon, service } from "./long-running.ts";
import { ops } from "./ops.ts";
import { workflow } from "./workflow.ts";

const RECONCILERS: Record<JobKind, Reconciler> = {
  batch,
  ops,
  service,
  daemon,
  gang,
  cron,
  workflow,
};

export function reconcilerOf(job: Job): Reconciler {
  return job.ending ? ending : RECONCILERS[kindOf(job.spec)];
}

export function expireJob(draft: Draft, jobId: string, touch?: Touch): void {
  const job = draft.liveJob(jobId);
  if (job) reconcilerOf(job).expire?.(draft, job, touch);
}

export function advanceJob(draft: Draft, jobId: string): void {
  const job = draft.liveJob(jobId);
  if (!job) return;
  for (const childId of reconcilerOf(job).advance(draft, job)) advanceJob(draft, childId);
}

/** Passes an ended job to its live parent's reconciler, and marks the parent for evaluation. */
export function notifyParent(draft: Draft, child: Job): void {
  const parent = child.firedBy === undefined ? undefined : draft.liveJob(child.firedBy);
  if (!parent || !traitsOf(parent.spec).hasChildren) return;
  reconcilerOf(parent).onChildEnded?.(draft, parent, child);
  draft.touch(parent.id);
}
