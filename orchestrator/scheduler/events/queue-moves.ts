import { type Job, shortId } from "../../../core/model/job.ts";
import type { Draft } from "../plan/draft.ts";
import type { CauseOf } from "../plan/evaluation.ts";
import { rankOf } from "../plan/waiting-queue.ts";

/** Gives a job a new priority, or moves it next to another job and gives it that job's priority. */
export function moveJob(draft: Draft, { jobId, move }: CauseOf<"job-moved">): void {
  const job = draft.liveJob(jobId);
  if (!job) return;
  const apply = (Priority: number, rank: Job["rank"], message: string): void => {
    draft.amendJob(job, { spec: { ...job.spec, Priority }, rank }, message, "Scheduling");
  };
  if ("priority" in move) {
    apply(move.priority, undefined, `Given the priority ${move.priority}`);
    return;
  }
  const anchor = draft.liveJob(move.of);
  if (!anchor) return;
  // A later move lands nearer to the anchor. Unlike midpoints, these ranks never run out of precision.
  const rank = [...rankOf(anchor), (move.side === "ahead" ? -1 : 1) / draft.nextSequence()];
  const side = move.side === "ahead" ? "ahead of" : "behind";
  apply(anchor.spec.Priority, rank, `Moved ${side} ${shortId(anchor.id)}`);
}
