import type { Moment, Plan } from "../../core/model/evaluation.ts";
import { hasEnded } from "../../core/model/job.ts";
import type { Cancel, Clock } from "../../core/platform/clock.ts";
import type { Writer } from "./writer.ts";

/** Keeps one timer for each job that has a deadline, so that nothing needs to poll. */
export class FollowUps {
  readonly #writer: Writer;
  readonly #clock: Clock;
  readonly #now: () => Moment;
  readonly #timers = new Map<string, Cancel>();
  #isClosed = false;

  constructor(writer: Writer, clock: Clock, now: () => Moment) {
    this.#writer = writer;
    this.#clock = clock;
    this.#now = now;
    writer.onCommit(({ plans }) => {
      for (const plan of plans) this.#follow(plan);
    });
  }

  close(): void {
    this.#isClosed = true;
    for (const jobId of this.#timers.keys()) this.#clear(jobId);
  }

  #follow({ followUps, jobs }: Plan): void {
    const nowMs = this.#now().steadyMs;
    for (const { jobId, dueSteadyMs } of followUps) this.#set(jobId, dueSteadyMs - nowMs);
    for (const { after } of jobs) if (hasEnded(after.state)) this.#clear(after.id);
  }

  #set(jobId: string, delayMs: number): void {
    this.#clear(jobId);
    if (this.#isClosed || !Number.isFinite(delayMs)) return;
    const cancel = this.#clock.after(delayMs, () => {
      this.#timers.delete(jobId);
      this.#writer.insist((transaction) => transaction.evaluate({ type: "job-due", jobId }));
    });
    this.#timers.set(jobId, cancel);
  }

  #clear(jobId: string): void {
    this.#timers.get(jobId)?.();
    this.#timers.delete(jobId);
  }
}
