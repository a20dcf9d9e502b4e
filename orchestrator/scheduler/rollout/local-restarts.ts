import { firingOf, successorOf } from "../../../core/model/derived-ids.ts";
import {
  awaitsWindow,
  type Execution,
  isBidding,
  isLive,
  refOf,
} from "../../../core/model/execution.ts";
import { reservationOf } from "../../../core/model/fit.ts";
import { isLongRunning, isPerNode, isPinned } from "../../../core/model/job-spec.ts";
import { NO_RESOURCES } from "../../../core/model/resources.ts";
import { canNeverWork } from "../../../core/model/restart.ts";
import { releaseOf } from "../../../core/model/rollout.ts";
import { slotOf } from "../../../core/model/slots.ts";
import { waitingForRestart } from "../../../core/model/status-messages.ts";
import { cancelExecutions } from "../job/lifecycle.ts";
import { executionsInSlotOf } from "../job/partitions.ts";
import type { Draft } from "../plan/draft.ts";
import { hasFailedLate } from "./replacement.ts";
import { isKeptByUpdate } from "./waiting-updates.ts";

/** Records a node's own restart of a service. An unwanted restart is recorded as cancelled, for its log. */
export function adoptSuccessor(draft: Draft, ended: Execution, asVersion = ended.jobVersion): void {
  const isAllowed = asVersion === ended.jobVersion || asVersion === ended.update?.fallbackVersion;
  if (!isAllowed || hasSuccessor(draft, ended)) return;
  const previous = { ...ended, jobVersion: asVersion };
  const { nodeId } = previous;
  // An execution that is assigned to the same node has not started, because it waits for this copy to end.
  const yields = (other: Execution): boolean =>
    isBidding(other) || (other.nodeId === nodeId && other.state === "Assigned");
  // An in-place update replaces this copy itself, and may have done so since the report was written.
  const takesOver = (other: Execution): boolean =>
    other.update?.isInPlace === true &&
    other.state === "Assigned" &&
    other.nodeId === nodeId &&
    other.jobVersion !== asVersion;
  const conflicts = conflictsOf(draft, previous)?.filter((other) => !takesOver(other));
  const message = `${nodeId} started it again by itself`;
  if (conflicts?.every(yields)) {
    cancelExecutions(draft, conflicts, message);
    addSuccessor(draft, previous, { state: "Assigned", message });
  } else {
    const unwanted = `${message}, and it is no longer wanted there`;
    addSuccessor(draft, previous, { state: "Cancelled", message: unwanted });
  }
}

/**
 * A node restarts a service itself if its report gets no answer. A pinned replica, one that must fall back
 * to its old version, or one whose update waits for a window, therefore leaves the restart to its node.
 * It moves only if the node declines.
 */
export function expectSuccessor(draft: Draft, ended: Execution): void {
  const fallbackVersion = ended.isHealthy ? undefined : ended.update?.fallbackVersion;
  const previous = { ...ended, jobVersion: fallbackVersion ?? ended.jobVersion };
  const job = draft.liveJob(previous.jobId);
  if (!job || ended.state === "Declined" || awaitsWindow(ended)) return;
  if (!isPinned(job.spec) && !hasFailedLate(job, ended) && !isKeptByUpdate(draft, ended)) return;
  const isFinal = canNeverWork(previous.failure) && fallbackVersion === undefined;
  if (isFinal || hasSuccessor(draft, previous)) return;
  // An older version may have restarted after this update was offered, and still have run before it.
  const wasReplaced = ({ state, jobVersion }: Execution): boolean =>
    state === "Cancelled" && jobVersion < ended.jobVersion;
  // After a long upload, the execution's successor may already have left memory.
  const wasFollowed = executionsInSlotOf(draft, job, previous).some(
    (each) => each.sequence > previous.sequence && each.run > 0 && !wasReplaced(each),
  );
  if (wasFollowed || conflictsOf(draft, previous)?.length !== 0) return;
  const message = waitingForRestart(previous.nodeId);
  addSuccessor(draft, previous, { state: "Assigned", message });
}

export function recordFiring(draft: Draft, parent: Execution, scheduledMs: number): void {
  const { jobId, jobVersion, namespace, taskName, partition, nodeId, nodeRevision } = parent;
  draft.addExecution(
    {
      ...{ jobId, jobVersion, namespace, taskName, partition, nodeId, nodeRevision },
      firedBy: parent.id,
      slotMs: scheduledMs,
      resources: NO_RESOURCES,
      readySteadyMs: draft.now.steadyMs,
      run: 0,
      state: "Assigned",
      message: `Fired on ${nodeId} for ${new Date(scheduledMs).toISOString()}`,
    },
    firingOf(refOf(parent), scheduledMs).executionId,
  );
}

function hasSuccessor(draft: Draft, previous: Execution): boolean {
  return draft.execution(previous.jobId, successorOf(refOf(previous)).executionId) !== undefined;
}

function addSuccessor(
  draft: Draft,
  previous: Execution,
  status: Pick<Execution, "state" | "message">,
): void {
  const { jobId, jobVersion, namespace, taskName, partition } = previous;
  const { nodeId, nodeRevision, isApproved, isHealthy, update, awaitsRun, tallyBaseline } =
    previous;
  const job = draft.liveJob(jobId);
  const spec = job && releaseOf(job, jobVersion)?.spec;
  const resources = spec ? reservationOf(spec) : previous.resources;
  draft.addExecution(
    {
      ...{ jobId, jobVersion, namespace, taskName, partition },
      ...{ nodeId, nodeRevision, resources, isApproved },
      previousId: previous.id,
      // An older agent does not check a restart's health again, even if no run has succeeded.
      ...(tallyBaseline && { awaitsRun, tallyBaseline }),
      update: isHealthy || update?.fallbackVersion === jobVersion ? undefined : update,
      readySteadyMs: draft.now.steadyMs,
      run: 0,
      ...status,
    },
    successorOf(refOf(previous)).executionId,
  );
}

/** The other live executions in the same slot or on the same node, or nothing if no restart is wanted. */
function conflictsOf(draft: Draft, previous: Execution): Execution[] | undefined {
  const job = draft.liveJob(previous.jobId);
  if (!job || !releaseOf(job, previous.jobVersion) || !isLongRunning(job.spec)) return undefined;
  const slot = slotOf(job.spec, previous);
  return (
    (isPerNode(job.spec) ? executionsInSlotOf(draft, job, previous) : draft.executionsOf(job.id))
      .filter((other) => isLive(other) && other.id !== previous.id && !awaitsWindow(other))
      .filter((other) => slotOf(job.spec, other) === slot || other.nodeId === previous.nodeId)
      // A run that has ended may still be uploading.
      .filter(({ state, nodeId }) => state !== "Publishing" || nodeId !== previous.nodeId)
  );
}
