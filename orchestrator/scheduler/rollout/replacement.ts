import { countsAgainstVersion } from "../../../core/base/failure.ts";
import { type Execution, isLive } from "../../../core/model/execution.ts";
import { reservationOf } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning, isPerNode, isPinned, selectsNode } from "../../../core/model/job-spec.ts";
import { excessOver } from "../../../core/model/resources.ts";
import {
  FAILED_RUNS_MAX,
  HEALTH_REPORTS,
  isUpToDate,
  jobAt,
  UPDATE_WINDOWS,
  updatePolicyOf,
  windowFor,
} from "../../../core/model/rollout.ts";
import { replacedBy } from "../../../core/model/status-messages.ts";
import { closedUntilMs } from "../../../core/model/update-window.ts";
import { blocked, obstacleOn } from "../feasibility/filter-and-rank.ts";
import { NEVER } from "../job/deadlines.ts";
import { cancelExecutions } from "../job/lifecycle.ts";
import { executionsInSlotOf, type OpenPartition, partitionsOf } from "../job/partitions.ts";
import { stopAndPin } from "../job/pinned-replicas.ts";
import { Offers, type OfferTarget } from "../placement/offers.ts";
import { placePartitions } from "../placement/placement.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { needsOfJob } from "../plan/job-needs.ts";
import type { Obstacle } from "../plan/obstacle.ts";
import { isKeptByUpdate, isStaleUpdate } from "./waiting-updates.ts";

/** An update is retried on a timer, because the waiting queue ignores what an old copy will free. */
export const RECHECK_MS = 30_000;

/**
 * Offers the new version in place to each slot that the rollout has reached. The node fetches it, and
 * then stops the old copy. If the node can't take it, a replica is offered to other nodes, and its old
 * copy runs until one starts it. Returns when to retry the rest.
 */
export function replaceOutdated(
  draft: Draft,
  job: Job,
  onOffer?: (old: Execution) => void,
): number[] {
  if (!job.carried) return [];
  const offers = new Offers(draft, job);
  const dueMs: number[] = [];
  const moving: OpenPartition[] = [];
  for (const partition of partitionsOf(draft, job)) {
    if (partition.status !== "active" || !partition.outdated) continue;
    const { index } = partition;
    const { old, tries, readySteadyMs, previousId, isReached } = partition.outdated;
    const window = windowFor(job, old);
    const view = draft.node(old.nodeId);
    const obstacle = whyNotInPlaceOf(draft, job, old, tries);
    if (!view?.presence.connected || lastLateFailure(job, tries)) continue;
    if (readySteadyMs > draft.now.steadyMs) dueMs.push(readySteadyMs);
    else if (!obstacle) {
      const fallbackVersion = fallbackFor(job, old, view);
      const isFinal = (fallbackVersion === undefined && !isUnderObservation(job)) || undefined;
      const update = { isInPlace: true, fallbackVersion, isFinal };
      const target: OfferTarget = { partition: index, previousId, readySteadyMs, update };
      if (window) {
        // The wait may last for days, so the update reserves only what it needs beyond the old copy.
        target.resources = excessOver(reservationOf(job.spec), old.resources);
        target.update = { ...update, awaitsWindow: true };
      }
      offers.make(view, target, false);
      onOffer?.(old);
    } else {
      dueMs.push(recheckAt(draft, job, obstacle));
      const isClosed = window && closedUntilMs(window, draft.now.wallMs) !== undefined;
      if (isMovable(job.spec) && isReached && !isClosed)
        moving.push({ ...moveOf(old, readySteadyMs), previousId: previousId ?? old.id });
    }
  }
  placePartitions(draft, job, moving);
  return dueMs;
}

function isUnderObservation({ rollout, monitoring }: Job): boolean {
  return rollout !== undefined || monitoring !== undefined;
}

/** Whether a triggered version failed on a node that was idle throughout the rollout. Only that node reverts. */
export function hasFailedLate(job: Job, { update, isHealthy, failure }: Execution): boolean {
  if (!job.spec.Trigger || isUnderObservation(job) || isHealthy || !failure) return false;
  return update?.fallbackVersion !== undefined && countsAgainstVersion(failure);
}

/** The node's last late failure, once it has had enough of them to stay on the old version. */
export function lastLateFailure(job: Job, tries: Execution[]): Execution | undefined {
  const failed = tries.filter((each) => hasFailedLate(job, each));
  return failed.length >= FAILED_RUNS_MAX ? failed.at(-1) : undefined;
}

/** The version that a node may fall back to by itself. It is never one that the job was reverted from. */
function fallbackFor(job: Job, old: Execution, view: NodeView): number | undefined {
  const wasReverted = job.revert && !job.rollout && isUpToDate(jobAt(job, job.revert.from), old);
  if (!updatePolicyOf(job.spec).AutoRevert || wasReverted) return undefined;
  // An old copy that never became healthy may be broken too, so its own fallback is used.
  const inheritsFallback = !old.isHealthy && reportsHealth(view);
  return (inheritsFallback ? old.update?.fallbackVersion : undefined) ?? old.jobVersion;
}

export function reportsHealth(view: NodeView | undefined): boolean {
  return view?.node.info.features?.includes(HEALTH_REPORTS) ?? false;
}

/** When to check again whether an obstacle still blocks a slot's update. */
export function recheckAt({ now }: Draft, { spec }: Job, obstacle: Obstacle): number {
  return obstacle.final && !isMovable(spec)
    ? NEVER
    : Math.min(obstacle.untilSteadyMs, now.steadyMs + RECHECK_MS);
}

/** Why the new version can't replace `old` on its node, counting the capacity that `old` will free. */
export function whyNotInPlaceOf(
  draft: Draft,
  job: Job,
  old: Execution,
  tries: Execution[],
): Obstacle | undefined {
  const view = draft.node(old.nodeId);
  if (!view) return undefined;
  if (windowFor(job, old) && !view.node.info.features?.includes(UPDATE_WINDOWS))
    return blocked(old.nodeId, "would ignore Update.Window (its agent needs an upgrade)", true);
  const past = tries.filter(({ nodeId }) => nodeId === old.nodeId);
  // A cordon or a taint blocks only new work. A drain blocks updates too.
  const { drainBySteadyMs } = view.node.arrangement ?? {};
  const node = { ...view.node, arrangement: { drainBySteadyMs } };
  return obstacleOn(draft, { ...view, node }, job, needsOfJob(job), past, old);
}

/** Whether a replica may be started elsewhere while it still runs. */
export function isMovable(spec: Job["spec"]): boolean {
  return traitsOf(spec).hasReplicas === true && !isPinned(spec);
}

/** A move is marked as an update, so that the new node fetches its inputs before it reports the start. */
export function moveOf({ partition, id }: Execution, readySteadyMs: number): OpenPartition {
  return { status: "open", index: partition, readySteadyMs, previousId: id, update: {} };
}

/** Cancels the copies that a newly started copy replaces in its slot. */
export function retirePredecessors(draft: Draft, started: Execution): void {
  const job = draft.liveJob(started.jobId);
  if (!job || !isLongRunning(job.spec)) return;
  const inSlot = isPerNode(job.spec)
    ? draft.executionsOn(started.nodeId).filter(({ jobId }) => jobId === job.id)
    : executionsInSlotOf(draft, job, started);
  const copies = inSlot.filter(({ state }) => state !== "Publishing");
  // Versions are compared first, since a node may restart the old one after the new one was assigned.
  for (const copy of copies) {
    if (copy.jobVersion < started.jobVersion)
      cancelExecutions(draft, [copy], replacedBy(`version ${started.jobVersion}`));
    else if (copy.sequence < started.sequence && copy.nodeId !== started.nodeId)
      cancelExecutions(draft, [copy], `Moved to ${started.nodeId}`);
  }
}

/** Cancels the executions that no version needs, and drops the versions that no longer run. */
export function dropUnwanted(draft: Draft, job: Job): void {
  // A version with a wrong constraint must not stop the stable one everywhere before it is healthy.
  const stableSpec = jobAt(job, job.rollout?.stableVersion ?? job.version).spec;
  const unmatched = draft.executionsOf(job.id).filter(({ nodeId }) => {
    const labels = draft.node(nodeId)?.node.info.labels;
    return !selectsNode(stableSpec, nodeId, labels) && !selectsNode(job.spec, nodeId, labels);
  });
  cancelExecutions(draft, unmatched, "The node no longer matches the job's constraints");
  if (!job.carried) return;

  const stable = job.rollout && jobAt(job, job.rollout.stableVersion);
  const isFallback = ({ previousId = "" }: Execution): boolean => {
    const previous = draft.execution(job.id, previousId);
    return previous !== undefined && isUpToDate(job, previous) && hasFailedLate(job, previous);
  };
  const isWanted = (each: Execution): boolean =>
    isUpToDate(job, each) || isFallback(each) || (stable !== undefined && isUpToDate(stable, each));
  const stale = draft.executionsOf(job.id).filter((each) => isStaleUpdate(draft, job, each));
  // The node may have switched already, and its report may be on the way.
  stopAndPin(draft, job.id, stale, "The update no longer waits for its window");
  const live = draft.executionsOf(job.id).filter(isLive);
  const isObsolete = (each: Execution): boolean =>
    each.run === 0 && !isWanted(each) && !isKeptByUpdate(draft, each);
  stopAndPin(draft, job.id, live.filter(isObsolete), replacedBy(`version ${job.version}`));
  const surplus = live.filter((each) => each.partition >= job.spec.Count && !isObsolete(each));
  cancelExecutions(draft, surplus, `Scaled to ${job.spec.Count}`);
  // Other slots may still run the earlier versions.
  if (draft.scopeOf(job.id)) return;

  const inUse = new Set([(job.rollout ?? job.monitoring)?.stableVersion]);
  for (const each of draft.executionsOf(job.id).filter(isLive))
    inUse.add(each.jobVersion).add(each.isHealthy ? undefined : each.update?.fallbackVersion);
  const carried = job.carried.filter(({ version }) => inUse.has(version));
  if (carried.length < job.carried.length)
    draft.amendJob(draft.liveJob(job.id) ?? job, {
      carried: carried.length > 0 ? carried : undefined,
    });
}
