import { hasEnded } from "../../core/model/job.ts";
import { Alarm, type Cancel } from "../../core/platform/clock.ts";
import { NEVER } from "../scheduler/job/deadlines.ts";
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
      this.#updateTimers(plans);
      if (plans.some(({ executions }) => executions.length > 0)) this.#reviewSharesSoon();
    });
  }

  close(): void {
    this.#isClosed = true;
    this.#review.clear();
    for (const jobId of this.#timers.keys()) this.#clear(jobId);
  }

  /** A job may be in many of a commit's plans, and its timer is set once. */
  #updateTimers(plans: readonly Plan[]): void {
    const { now, writer } = this.#parts;
    const dueMs = new Map<string, number>();
    for (const { followUps, deferrals, jobs } of plans) {
      for (const { jobId, dueSteadyMs } of followUps) dueMs.set(jobId, dueSteadyMs);
      for (const { jobId, delayMs } of deferrals) {
        const earlier = dueMs.get(jobId) ?? this.#timers.get(jobId)?.dueMs ?? NEVER;
        dueMs.set(jobId, Math.min(earlier, now().steadyMs + delayMs));
      }
      for (const { after } of jobs) if (hasEnded(after.state)) dueMs.set(after.id, NEVER);
    }
    for (const [jobId, atMs] of dueMs) {
      const { state } = writer;
      // A deferred job's slot table is out of date, so its deadlines would come back at once.
      const slots = state.deferred.jobIds.has(jobId) ? undefined : state.slotTableOf(jobId);
      this.#set(jobId, Math.min(atMs, slots?.due.firstMs ?? NEVER));
    }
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

  #set(jobId: string, dueMs: number): void {
    const nowMs = this.#parts.now().steadyMs;
    const before = this.#timers.get(jobId)?.dueMs;
    // A timer that is about to fire stays, or a run of commits could put it off for ever.
    if (before === dueMs || (before !== undefined && Math.max(before, dueMs) <= nowMs)) return;
    this.#clear(jobId);
    if (this.#isClosed || !Number.isFinite(dueMs)) return;
    const cancel = this.#parts.clock.after(dueMs - nowMs, () => {
      this.#timers.delete(jobId);
      this.#evaluate({ type: "job-due", jobId, onlyOverdue: true });
    });
    this.#timers.set(jobId, { cancel, dueMs });
  }

  #clear(jobId: string): void {
    this.#timers.get(jobId)?.cancel();
    this.#timers.delete(jobId);
  }
}
