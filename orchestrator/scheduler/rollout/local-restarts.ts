import { firingOf, successorOf } from "../../../core/model/derived-ids.ts";
import { type Execution, isBidding, isLive, refOf } from "../../../core/model/execution.ts";
import { reservationOf } from "../../../core/model/fit.ts";
import { isLongRunning, isPinned } from "../../../core/model/job-spec.ts";
import { NO_RESOURCES } from "../../../core/model/resources.ts";
import { canNeverWork } from "../../../core/model/restart.ts";
import { releaseOf } from "../../../core/model/rollout.ts";
import { slotOf } from "../../../core/model/slots.ts";
import { cancelExecutions } from "../job/lifecycle.ts";
import type { Draft } from "../plan/draft.ts";
import { hasFailedLate } from "./replacement.ts";

/**
 * Records the execution with which a node, on its own, has kept a service up. It stays unless the
 * job has moved on or another copy has been placed. Even then it is recorded, for its log.
 */
export function adoptSuccessor(draft: Draft, ended: Execution, asVersion = ended.jobVersion): void {
  if (
    hasSuccessor(draft, ended) ||
    (asVersion !== ended.jobVersion && asVersion !== ended.update?.fallbackVersion)
  )
    return;
  const previous = { ...ended, jobVersion: asVersion };
  const { nodeId } = previous;
  // What is assigned to the same node has not started: there it waits for this copy to end.
  const yields = (rival: Execution): boolean =>
    isBidding(rival) || (rival.nodeId === nodeId && rival.state === "Assigned");
  // An update takes over instead, and may have done so since this report was written.
  const takesOver = (rival: Execution): boolean =>
    rival.update?.isInPlace === true &&
    rival.state === "Assigned" &&
    rival.nodeId === nodeId &&
    rival.jobVersion !== asVersion;
  const rivals = rivalsOf(draft, previous)?.filter((rival) => !takesOver(rival));
  const message = `${nodeId} started it again by itself`;
  if (rivals?.every(yields)) {
    cancelExecutions(draft, rivals, message);
    addSuccessor(draft, previous, { state: "Assigned", message });
  } else {
    const unwanted = `${message}, and it is no longer wanted there`;
    addSuccessor(draft, previous, { state: "Cancelled", message: unwanted });
  }
}

/**
 * A node that hears no answer to a run's end starts the service again by itself. So where there may
 * never be a second copy, the restart is left to that node, and the replica moves only if it declines.
 * The same goes for a node that must go back to its old version by itself.
 */
export function expectSuccessor(draft: Draft, ended: Execution): void {
  const fallbackVersion = ended.isHealthy ? undefined : ended.update?.fallbackVersion;
  const previous = { ...ended, jobVersion: fallbackVersion ?? ended.jobVersion };
  const job = draft.liveJob(previous.jobId);
  if (!job || ended.state === "Declined" || !(isPinned(job.spec) || hasFailedLate(job, ended)))
    return;
  if (
    (canNeverWork(previous.failure) && fallbackVersion === undefined) ||
    hasSuccessor(draft, previous)
  )
    return;
  // After a long upload, its successor may have left memory already.
  const wasFollowed = draft
    .executionsOf(previous.jobId)
    .some(
      (other) =>
        slotOf(job.spec, other) === slotOf(job.spec, previous) &&
        other.sequence > previous.sequence &&
        other.run > 0,
    );
  if (wasFollowed || rivalsOf(draft, previous)?.length !== 0) return;
  const message = `Waiting for ${previous.nodeId} to start it again`;
  addSuccessor(draft, previous, { state: "Assigned", message });
}

export function recordFiring(draft: Draft, parent: Execution, slotMs: number): void {
  const { jobId, jobVersion, namespace, taskName, partition, nodeId, nodeRevision } = parent;
  draft.addExecution(
    {
      ...{ jobId, jobVersion, namespace, taskName, partition, nodeId, nodeRevision },
      firedBy: parent.id,
      slotMs,
      resources: NO_RESOURCES,
      readySteadyMs: draft.now.steadyMs,
      run: 0,
      state: "Assigned",
      message: `Fired on ${nodeId} for ${new Date(slotMs).toISOString()}`,
    },
    firingOf(refOf(parent), slotMs).executionId,
  );
}

function hasSuccessor(draft: Draft, previous: Execution): boolean {
  return draft.execution(previous.jobId, successorOf(refOf(previous)).executionId) !== undefined;
}

function addSuccessor(
  draft: Draft,
  previous: Execution,
  standing: Pick<Execution, "state" | "message">,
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
      // An older agent does not put it on trial again, although no run may have succeeded.
      ...(tallyBaseline && { awaitsRun, tallyBaseline }),
      update: isHealthy || update?.fallbackVersion === jobVersion ? undefined : update,
      readySteadyMs: draft.now.steadyMs,
      run: 0,
      ...standing,
    },
    successorOf(refOf(previous)).executionId,
  );
}

/** What else holds its share or its node. Nothing if the job wants no successor at all. */
function rivalsOf(draft: Draft, previous: Execution): Execution[] | undefined {
  const job = draft.liveJob(previous.jobId);
  if (!job || !releaseOf(job, previous.jobVersion) || !isLongRunning(job.spec)) return undefined;
  const slot = slotOf(job.spec, previous);
  return (
    draft
      .executionsOf(job.id)
      .filter((other) => isLive(other) && other.id !== previous.id)
      .filter((other) => slotOf(job.spec, other) === slot || other.nodeId === previous.nodeId)
      // A run that has ended may still be uploading.
      .filter(({ state, nodeId }) => state !== "Publishing" || nodeId !== previous.nodeId)
  );
}
