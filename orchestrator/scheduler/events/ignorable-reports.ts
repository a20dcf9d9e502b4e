import { awaitsWindow, type Execution, isPlaced } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { isPerNode } from "../../../core/model/job-spec.ts";
import type { Report } from "../../../core/model/report.ts";
import { isUpToDate } from "../../../core/model/rollout.ts";
import type { Draft } from "../plan/draft.ts";

/** Whether a report needs no evaluation. A rollout's evaluation is O(nodes), and every node reports. */
export function isIgnorable(draft: Draft, { jobId, update }: Execution, { type }: Report): boolean {
  const job = draft.liveJob(jobId);
  if (job?.state !== "Running" || !isPerNode(job.spec)) return false;
  switch (type) {
    case "notice":
    case "listening":
      return true;
    case "started":
      return update === undefined ? !job.carried : !update.awaitsWindow;
    case "healthy":
    case "idle":
      return !job.carried || isWaveStarting(draft, job);
    default:
      return false;
  }
}

/** Whether a node in the wave is not yet healthy. Its report or timeout will trigger the next evaluation. */
function isWaveStarting(draft: Draft, job: Job): boolean {
  const isStarting = (each: Execution): boolean =>
    each.jobId === job.id &&
    isPlaced(each) &&
    each.update !== undefined &&
    !each.isHealthy &&
    !each.awaitsRun &&
    !awaitsWindow(each) &&
    // A node that has already failed once may be skipped, so the wave can end without it.
    each.previousId === undefined &&
    isUpToDate(job, each);
  // Nodes tend to finish in the wave's order, so the search starts at the end.
  const isWaitedFor = (nodeId: string): boolean =>
    draft.snapshot.presence(nodeId).connected && draft.executionsOn(nodeId).some(isStarting);
  return job.rollout?.wave.map(String).findLast(isWaitedFor) !== undefined;
}
