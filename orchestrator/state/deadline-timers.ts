import { hasEnded } from "../../core/model/job.ts";
import type { Cancel, Clock } from "../../core/platform/clock.ts";
import type { Moment, Plan } from "../scheduler/plan/evaluation.ts";
import type { Writer } from "./writer.ts";

/** Any task's start or end can justify a preemption on any node. Checking each time would cost too much. */
export const SHARE_REVIEW_MS = 30_000;

/** Keeps one timer for each job that has a deadline, so that nothing needs to poll. */
export class DeadlineTimers {
  readonly #writer: Writer;
  readonly #clock: Clock;
  readonly #now: () => Moment;
  readonly #timers = new Map<string, { cancel: Cancel; dueMs: number }>();
  #cancelReview: Cancel | undefined;
  #isClosed = false;

  constructor(writer: Writer, clock: Clock, now: () => Moment) {
    this.#writer = writer;
    this.#clock = clock;
    this.#now = now;
    writer.onCommit(({ plans }) => {
      for (const plan of plans) this.#updateTimers(plan);
      if (plans.some(({ executions }) => executions.length > 0)) this.#reviewSharesSoon();
    });
  }

  close(): void {
    this.#isClosed = true;
    this.#cancelReview?.();
    for (const jobId of this.#timers.keys()) this.#clear(jobId);
  }

  #updateTimers({ followUps, deferrals, jobs }: Plan): void {
    const nowMs = this.#now().steadyMs;
    for (const { jobId, dueSteadyMs } of followUps) this.#set(jobId, dueSteadyMs - nowMs);
    for (const { jobId, delayMs } of deferrals)
      if (nowMs + delayMs < (this.#timers.get(jobId)?.dueMs ?? Number.POSITIVE_INFINITY))
        this.#set(jobId, delayMs);
    for (const { after } of jobs) if (hasEnded(after.state)) this.#clear(after.id);
  }

  #reviewSharesSoon(): void {
    const { state } = this.#writer;
    if (this.#isClosed || this.#cancelReview || !state.hasPreemptibles) return;
    const [, secondQueue] = state.queues();
    if (!secondQueue) return;
    this.#cancelReview = this.#clock.after(SHARE_REVIEW_MS, () => {
      this.#cancelReview = undefined;
      this.#writer.writeWithRetry((transaction) =>
        transaction.evaluate({ type: "queues-changed" }),
      );
    });
  }

  #set(jobId: string, delayMs: number): void {
    this.#clear(jobId);
    if (this.#isClosed || !Number.isFinite(delayMs)) return;
    const cancel = this.#clock.after(delayMs, () => {
      this.#timers.delete(jobId);
      this.#writer.writeWithRetry((transaction) =>
        transaction.evaluate({ type: "job-due", jobId }),
      );
    });
    this.#timers.set(jobId, { cancel, dueMs: this.#now().steadyMs + delayMs });
  }

  #clear(jobId: string): void {
    this.#timers.get(jobId)?.cancel();
    this.#timers.delete(jobId);
  }
}
