import { isClockPlausible } from "../../../core/base/plausible-time.ts";
import {
  CLOCK_CHECK_MS,
  CLOCK_NOT_SET,
  dueTimes,
  scheduledAfter,
} from "../../../core/model/cron.ts";
import type { CronState, Job } from "../../../core/model/job.ts";
import { withTasks } from "../../../core/model/job-spec.ts";
import { replacedBy, waitingSince } from "../../../core/model/status-messages.ts";
import type { Task } from "../../../core/model/task/task.ts";
import {
  admitDueTimes,
  type CronTrigger,
  NO_TRIGGER_STATS,
  withDrops,
  withFailure,
} from "../../../core/model/trigger.ts";
import { submitChild } from "../job/children.ts";
import { stopJob } from "../job/lifecycle.ts";
import type { Draft } from "../plan/draft.ts";
import type { Reconciler } from "../reconcile/reconciler.ts";

/** A batch or ops job with a cron trigger submits one child job for each scheduled time. */
export const cron: Reconciler = {
  advance: (draft, job) => submitDueRuns(draft, job, job.spec.Trigger as CronTrigger),

  onChildEnded(draft, parent, { state, message, spec }) {
    if (!parent.cron || state !== "Failed") return;
    const stats = withFailure(parent.cron.tally, draft.now.wallMs, `${spec.Name}: ${message}`);
    draft.amendJob(parent, { cron: { ...parent.cron, tally: stats } });
  },
};

function submitDueRuns(draft: Draft, job: Job, trigger: CronTrigger): string[] {
  const { wallMs, steadyMs } = draft.now;
  const wait = (message: string, ms: number): void => {
    draft.updateJob(draft.liveJob(job.id) ?? job, { state: "Running", message });
    const dueSteadyMs = steadyMs + Math.min(ms, CLOCK_CHECK_MS);
    draft.followUp({ jobId: job.id, dueSteadyMs, retired: [] });
  };
  if (!isClockPlausible(wallMs)) {
    wait(waitingSince(`${CLOCK_NOT_SET} on the orchestrator`), CLOCK_CHECK_MS);
    return [];
  }

  const before: CronState = job.cron ?? {
    lastSlotMs: wallMs,
    waitingSlots: [],
    runIds: [],
    tally: NO_TRIGGER_STATS,
  };
  const { due, lastSlotMs } = dueTimes(trigger, before.lastSlotMs, wallMs);
  const live = before.runIds.filter((id) => draft.liveJob(id));
  const isBusy = live.length >= trigger.Concurrency;
  const { waiting, dropped } = admitDueTimes(trigger, {
    waiting: before.waitingSlots,
    due,
    isBusy,
  });
  if (isBusy && due.length > 0 && trigger.Overlap === "Replace")
    for (const jobId of live.splice(0, 1))
      stopJob(draft, { jobId, reason: replacedBy("the next run") });
  const startCount = Math.max(0, trigger.Concurrency - live.length);
  const fired = waiting.slice(0, startCount).map((atMs) => submitRun(draft, job, atMs));

  if (!job.cron || lastSlotMs !== before.lastSlotMs || fired.length > 0) {
    const stats = before.tally;
    const after: CronState = {
      lastSlotMs,
      waitingSlots: waiting.slice(startCount),
      runIds: [...live, ...fired],
      tally: {
        ...withDrops(stats, wallMs, dropped),
        runs: stats.runs + fired.length,
        lastRunAtMs: fired.length > 0 ? wallMs : stats.lastRunAtMs,
      },
    };
    draft.amendJob(job, { cron: after });
  }
  const nextMs = scheduledAfter(trigger, Math.max(lastSlotMs, wallMs));
  wait(
    `Running at ${trigger.Cron}, ${trigger.TimeZone}`,
    (nextMs ?? Number.POSITIVE_INFINITY) - wallMs,
  );
  return fired;
}

function submitRun(draft: Draft, job: Job, scheduledMs: number): string {
  const time = new Date(scheduledMs).toISOString();
  const withTime = (task: Task): Task => ({ ...task, Env: { ...task.Env, TRIGGER_TIME: time } });
  return submitChild(draft, job, time.replace(/[-:]|\.\d+/g, ""), {
    ...withTasks(job.spec, withTime),
    Trigger: undefined,
  }).id;
}
