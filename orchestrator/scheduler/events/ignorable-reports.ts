import { type Execution, isPlaced } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { isPerNode } from "../../../core/model/job-spec.ts";
import type { Report } from "../../../core/model/report.ts";
import { isUpToDate } from "../../../core/model/rollout.ts";
import type { Draft } from "../plan/draft.ts";

/**
 * Whether nothing follows for its job from a report that has been taken in. Looking at an ops job or a
 * daemon costs as much as its fleet is large, and every node sends these.
 */
export function isRoutine(draft: Draft, { jobId, update }: Execution, { type }: Report): boolean {
  const job = draft.liveJob(jobId);
  if (job?.state !== "Running" || !isPerNode(job.spec)) return false;
  switch (type) {
    case "notice":
    case "listening":
      return true;
    case "started":
      return update !== undefined || !job.carried;
    case "healthy":
    case "idle":
      return !job.carried || isWaveOnTrial(draft, job);
    default:
      return false;
  }
}

/** Then that node's own report, or its silence, is still to come. */
function isWaveOnTrial(draft: Draft, job: Job): boolean {
  const isOnTrial = (each: Execution): boolean =>
    each.jobId === job.id &&
    isPlaced(each) &&
    each.update !== undefined &&
    !each.isHealthy &&
    !each.awaitsRun &&
    // After a setback it may be passed over, and the wave be done without it.
    each.previousId === undefined &&
    isUpToDate(job, each);
  // Nodes tend to finish in the order in which they were told.
  const last = job.rollout?.wave
    .map(String)
    .findLast(
      (nodeId) =>
        draft.snapshot.presence(nodeId).connected && draft.executionsOn(nodeId).some(isOnTrial),
    );
  return last !== undefined;
}
