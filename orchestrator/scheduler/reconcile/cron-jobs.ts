import { isClockPlausible } from "../../../core/base/plausible-time.ts";
import {
  CLOCK_CHECK_MS,
  CLOCK_NOT_SET,
  dueSlots,
  firedNamePrefix,
  slotAfter,
} from "../../../core/model/cron.ts";
import type { CronState, Job } from "../../../core/model/job.ts";
import { REPLACED_BY } from "../../../core/model/job.ts";
import type { Task } from "../../../core/model/task/task.ts";
import {
  admitSlots,
  type CronTrigger,
  NO_TRIGGER_STATS,
  withDrops,
  withFailure,
} from "../../../core/model/trigger.ts";
import { stopJob, submitJob } from "../job/lifecycle.ts";
import type { Draft } from "../plan/draft.ts";

/** Each run has this label, with the ID of the job that fired it. */
const FIRED_BY_LABEL = "fired-by";

/** Fires a batch or ops job whose slot has come. Each run is a job of its own, and is answered with. */
export function fireCronJob(draft: Draft, job: Job, trigger: CronTrigger): string[] {
  const { wallMs, steadyMs } = draft.now;
  const wait = (message: string, ms: number): void => {
    draft.updateJob(draft.liveJob(job.id) ?? job, { state: "Running", message });
    draft.followUp({
      jobId: job.id,
      dueSteadyMs: steadyMs + Math.min(ms, CLOCK_CHECK_MS),
      retired: [],
    });
  };
  if (!isClockPlausible(wallMs)) {
    wait(`Waiting, since ${CLOCK_NOT_SET} on the orchestrator`, CLOCK_CHECK_MS);
    return [];
  }

  const before: CronState = job.cron ?? {
    lastSlotMs: wallMs,
    waitingSlots: [],
    runIds: [],
    tally: NO_TRIGGER_STATS,
  };
  const { due, lastSlotMs } = dueSlots(trigger, before.lastSlotMs, wallMs);
  const live = before.runIds.filter((id) => draft.liveJob(id));
  const isBusy = live.length >= trigger.Concurrency;
  const { waiting, dropped } = admitSlots(trigger, { waiting: before.waitingSlots, due, isBusy });
  if (isBusy && due.length > 0 && trigger.Overlap === "Replace")
    for (const jobId of live.splice(0, 1))
      stopJob(draft, { jobId, reason: `${REPLACED_BY} the next run` });
  const room = Math.max(0, trigger.Concurrency - live.length);
  const fired = waiting.slice(0, room).map((slotMs) => submitRun(draft, job, slotMs));

  if (!job.cron || lastSlotMs !== before.lastSlotMs || fired.length > 0) {
    const { tally } = before;
    const cron: CronState = {
      lastSlotMs,
      waitingSlots: waiting.slice(room),
      runIds: [...live, ...fired],
      tally: {
        ...withDrops(tally, wallMs, dropped),
        runs: tally.runs + fired.length,

        lastRunAtMs: fired.length > 0 ? wallMs : tally.lastRunAtMs,
      },
    };
    draft.amendJob(job, { cron });
  }
  const nextMs = slotAfter(trigger, Math.max(lastSlotMs, wallMs));
  wait(
    `Running at ${trigger.Cron}, ${trigger.TimeZone}`,
    (nextMs ?? Number.POSITIVE_INFINITY) - wallMs,
  );
  return fired;
}

/** Tells a run's end to the job that fired it. Answers with that job's ID, if it is still there. */
export function countRunEnded(draft: Draft, { firedBy, state, message, spec }: Job): string[] {
  const parent = draft.liveJob(firedBy ?? "");
  if (!parent?.cron) return [];
  if (state === "Failed") {
    const tally = withFailure(parent.cron.tally, draft.now.wallMs, `${spec.Name}: ${message}`);
    draft.amendJob(parent, { cron: { ...parent.cron, tally } });
  }
  return [parent.id];
}

function submitRun(draft: Draft, { id, spec }: Job, slotMs: number): string {
  const jobId = draft.newJobId();
  const slot = new Date(slotMs).toISOString();

  const [first, ...others] = spec.Tasks;
  const told = (task: Task): Task => ({ ...task, Env: { ...task.Env, TRIGGER_TIME: slot } });
  const run: Job["spec"] = {
    ...spec,
    Name: firedNamePrefix(spec.Name) + slot.replace(/[-:]|\.\d+/g, ""),
    Labels: { ...spec.Labels, [FIRED_BY_LABEL]: id },
    Trigger: undefined,
    Tasks: [told(first), ...others.map(told)],
  };
  draft.amendJob(submitJob(draft, { type: "job-submitted", jobId, spec: run }), { firedBy: id });
  return jobId;
}
