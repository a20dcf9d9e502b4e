import { shortId } from "../../../core/model/job.ts";
import type { Draft } from "../plan/draft.ts";
import type { Cause } from "../plan/evaluation.ts";
import { rankOf } from "../plan/waiting-queue.ts";

/** Gives a job a new priority, or the place right next to another, whose priority it then has. */
export function moveJob(
  draft: Draft,
  { jobId, move }: Extract<Cause, { type: "job-moved" }>,
): void {
  const job = draft.liveJob(jobId);
  if (!job) return;
  if ("priority" in move) {
    const spec = { ...job.spec, Priority: move.priority };
    draft.amendJob(
      job,
      { spec, rank: undefined },
      `Given the priority ${move.priority}`,
      "Scheduling",
    );
    return;
  }
  const anchor = draft.liveJob(move.of);
  if (!anchor) return;
  // A later move lies nearer to the anchor. Unlike midpoints, these never run out of digits.
  const rank = [...rankOf(anchor), (move.side === "ahead" ? -1 : 1) / draft.nextSequence()];
  const news = `Moved ${move.side === "ahead" ? "ahead of" : "behind"} ${shortId(anchor.id)}`;
  draft.amendJob(
    job,
    { spec: { ...job.spec, Priority: anchor.spec.Priority }, rank },
    news,
    "Scheduling",
  );
}
