import { messageOf } from "../../core/model/errors.ts";
import type { Moment, Plan } from "../../core/model/evaluation.ts";
import { hasEnded } from "../../core/model/job.ts";
import type { Cancel } from "../../core/platform/clock.ts";
import type { Platform } from "../../core/platform/platform.ts";
import type { Writer } from "./writer.ts";

const AFTER_REFUSAL_MS = 1000;

/** Keeps one timer for each job that has a deadline, so that nothing needs to poll. */
export class FollowUps {
  readonly #writer: Writer;
  readonly #platform: Platform;
  readonly #now: () => Moment;
  readonly #timers = new Map<string, Cancel>();
  #isClosed = false;

  constructor(writer: Writer, platform: Platform, now: () => Moment) {
    this.#writer = writer;
    this.#platform = platform;
    this.#now = now;
    writer.onCommit((plans) => {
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
    const cancel = this.#platform.clock.after(delayMs, () => {
      this.#timers.delete(jobId);
      this.#writer
        .write((transaction) => transaction.evaluate({ type: "job-due", jobId }))
        .catch((error: unknown) => {
          this.#platform.logger.warn({ jobId, error: messageOf(error) }, "A deadline has to wait");
          this.#set(jobId, AFTER_REFUSAL_MS);
        });
    });
    this.#timers.set(jobId, cancel);
  }

  #clear(jobId: string): void {
    this.#timers.get(jobId)?.();
    this.#timers.delete(jobId);
  }
}
