import type { Job } from "../../../core/model/job.ts";
import type { Draft, Touch } from "../plan/draft.ts";

/** Brings one kind of job up to date. An evaluation calls `expire` for all its jobs before any `advance`. */
export interface Reconciler {
  /** Ends what is overdue or no longer wanted. It takes no capacity that the job did not hold. */
  expire?(draft: Draft, job: Job, touch?: Touch): void;
  /**
   * Starts what is ready. Then it ends the job, or records what the job waits for and when it is due.
   * @returns the child jobs that it has submitted. They are advanced next.
   */
  advance(draft: Draft, job: Job): string[];
  /**
   * Places at most `count` partitions and leaves the rest, so that other queues get their turns.
   * @returns how many it has placed. With 0, the job is advanced as a whole.
   */
  placeSome?(draft: Draft, job: Job, count: number): number;
  /** Whether the jobs behind this one in its lane, which have the same needs, can't start either. */
  blocksLane?(draft: Draft, job: Job): boolean;
  /** Records that a child job has ended. The parent is advanced afterwards. */
  onChildEnded?(draft: Draft, parent: Job, child: Job): void;
}
