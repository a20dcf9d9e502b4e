import { parseDuration } from "../../core/base/duration.ts";
import { RunError } from "../../core/base/failure.ts";
import { CLOCK_CHECK_MS, CLOCK_NOT_SET, dueTimes, scheduledAfter } from "../../core/model/cron.ts";
import { admitDueTimes, type CronTrigger, withDrops } from "../../core/model/trigger.ts";
import { sleep } from "../../core/platform/clock.ts";
import { sha256 } from "../../core/platform/ids.ts";
import type { TriggerContext } from "./firing.ts";

const REPLACED = new RunError(
  "Stopped",
  "The run was replaced by the next",
  "Let it finish with Trigger.Overlap: Skip or Queue.",
);

export interface CronContext extends TriggerContext {
  /** The seed differs between devices, and stays the same on each. */
  jitterSeed: string;
  isClockPlausible(): boolean;
  lastSlotMs: number | undefined;
  /** Resolves once the time is on disk. */
  saveLastScheduled(scheduledMs: number): Promise<void>;
}

/** Fires at each scheduled time, at most once even if the clock jumps. */
export async function watchCron(trigger: CronTrigger, context: CronContext): Promise<never> {
  const { clock, signal, count } = context;
  const fraction = Number.parseInt(sha256(context.jitterSeed).slice(0, 8), 16) / 2 ** 32;
  const jitterMs = Math.floor(fraction * parseDuration(trigger.Jitter ?? "0"));
  const running = new Map<AbortController, Promise<void>>();
  let { lastSlotMs } = context;
  let waiting: number[] = [];

  function startWaiting(): void {
    while (!signal.aborted && running.size < trigger.Concurrency) {
      const scheduledMs = waiting.shift();
      if (scheduledMs === undefined) return;
      const stop = new AbortController();
      const firing = { scheduledMs, env: { TRIGGER_TIME: new Date(scheduledMs).toISOString() } };
      const ended = context.fire([firing], stop.signal).then(() => {
        running.delete(stop);
        startWaiting();
      });
      running.set(stop, ended);
    }
  }

  /** Returns how long to wait for the next scheduled time. */
  async function fireDue(): Promise<number> {
    const nowMs = clock.wallMs() - jitterMs;
    const times = dueTimes(trigger, lastSlotMs ?? clock.wallMs(), nowMs);
    // The time is saved first, so that a power cut skips a run and never repeats one.
    if (times.lastSlotMs !== lastSlotMs) await context.saveLastScheduled(times.lastSlotMs);
    lastSlotMs = times.lastSlotMs;

    const isBusy = running.size >= trigger.Concurrency;
    const admitted = admitDueTimes(trigger, { waiting, due: times.due, isBusy });
    waiting = admitted.waiting;
    if (isBusy && times.due.length > 0 && trigger.Overlap === "Replace")
      [...running.keys()][0]?.abort(REPLACED);
    startWaiting();

    const nextMs = scheduledAfter(trigger, Math.max(lastSlotMs, nowMs));
    const nextRunAtMs = nextMs === undefined ? undefined : nextMs + jitterMs;
    count((stats) => ({
      ...withDrops(stats, clock.wallMs(), admitted.dropped),
      nextRunAtMs,
    }));
    return (nextRunAtMs ?? Number.POSITIVE_INFINITY) - clock.wallMs();
  }

  try {
    for (;;) {
      const isPlausible = context.isClockPlausible();
      context.wait("clock", isPlausible ? undefined : CLOCK_NOT_SET);
      if (!isPlausible) count((stats) => ({ ...stats, nextRunAtMs: undefined }));
      const waitMs = isPlausible ? await fireDue() : CLOCK_CHECK_MS;
      await sleep(clock, Math.min(waitMs, CLOCK_CHECK_MS), signal);
    }
  } finally {
    context.wait("clock", undefined);
    for (const stop of running.keys()) stop.abort(signal.reason);
    await Promise.all(running.values());
  }
}
