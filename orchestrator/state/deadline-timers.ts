import { hasEnded } from "../../core/model/job.ts";
import { Alarm, type Cancel } from "../../core/platform/clock.ts";
import type { Cause, Plan } from "../scheduler/plan/evaluation.ts";
import type { Parts } from "./parts.ts";

/** Any task's start or end can justify a preemption on any node. Checking each time would cost too much. */
export const SHARE_REVIEW_MS = 30_000;

/** Keeps one timer for each job that has a deadline, so that nothing needs to poll. */
export class DeadlineTimers {
  readonly #parts: Parts;
  readonly #timers = new Map<string, { cancel: Cancel; dueMs: number }>();
  readonly #review: Alarm;
  #isClosed = false;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#review = new Alarm(parts.clock);
    parts.writer.onCommit(({ plans }) => {
      for (const plan of plans) this.#updateTimers(plan);
      if (plans.some(({ executions }) => executions.length > 0)) this.#reviewSharesSoon();
    });
  }

  close(): void {
    this.#isClosed = true;
    this.#review.clear();
    for (const jobId of this.#timers.keys()) this.#clear(jobId);
  }

  #updateTimers({ followUps, deferrals, jobs }: Plan): void {
    const nowMs = this.#parts.now().steadyMs;
    for (const { jobId, dueSteadyMs } of followUps) this.#set(jobId, dueSteadyMs - nowMs);
    for (const { jobId, delayMs } of deferrals)
      if (nowMs + delayMs < (this.#timers.get(jobId)?.dueMs ?? Number.POSITIVE_INFINITY))
        this.#set(jobId, delayMs);
    for (const { after } of jobs) if (hasEnded(after.state)) this.#clear(after.id);
  }

  #reviewSharesSoon(): void {
    const { state } = this.#parts.writer;
    if (this.#isClosed || this.#review.isSet || !state.hasPreemptibles) return;
    const [, secondQueue] = state.queues();
    if (secondQueue)
      this.#review.set(SHARE_REVIEW_MS, () => this.#evaluate({ type: "queues-changed" }));
  }

  #evaluate(cause: Cause): void {
    this.#parts.writer.writeWithRetry((transaction) => transaction.evaluate(cause));
  }

  #set(jobId: string, delayMs: number): void {
    this.#clear(jobId);
    if (this.#isClosed || !Number.isFinite(delayMs)) return;
    const cancel = this.#parts.clock.after(delayMs, () => {
      this.#timers.delete(jobId);
      this.#evaluate({ type: "job-due", jobId });
    });
    this.#timers.set(jobId, { cancel, dueMs: this.#parts.now().steadyMs + delayMs });
  }

  #clear(jobId: string): void {
    this.#timers.get(jobId)?.cancel();
    this.#timers.delete(jobId);
  }
}
