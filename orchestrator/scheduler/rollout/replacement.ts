import { speaksAgainstVersion } from "../../../core/base/failure.ts";
import { type Execution, isLive } from "../../../core/model/execution.ts";
import { needsOf } from "../../../core/model/fit.ts";
import { type Job, REPLACED_BY } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning, isPerNode, isPinned } from "../../../core/model/job-spec.ts";

import {
  FAILED_RUNS_MAX,
  HEALTH_REPORTS,
  isUpToDate,
  jobAt,
  updatePolicyOf,
} from "../../../core/model/rollout.ts";
import { matchesRequired } from "../../../core/model/selectors.ts";
import { slotOf } from "../../../core/model/slots.ts";
import { type Obstacle, obstacleOn } from "../feasibility/filter-and-rank.ts";
import { NEVER } from "../job/deadlines.ts";
import { cancelExecutions } from "../job/lifecycle.ts";
import { type OpenPartition, partitionsOf } from "../job/partitions.ts";
import { stopInPlace } from "../job/pinned-replicas.ts";
import { Offers } from "../placement/offers.ts";
import { placePartitions } from "../placement/placement.ts";
import type { Draft, NodeView } from "../plan/draft.ts";

/** The waiting queue knows nothing of the room that an old copy will leave, so it can't wake an update. */
const RECHECK_MS = 30_000;

/**
 * Offers the job's version to each node that runs an earlier one and whose turn has come. The node
 * stops the old copy itself, once it has fetched the new. A replica whose node can't take the version
 * is offered to the others, and runs on until one has started it. Answers with when to try the rest again.
 */
export function replaceOutdated(draft: Draft, job: Job): number[] {
  if (!job.carried) return [];
  const offers = new Offers(draft, job);
  const dueMs: number[] = [];
  const moving: OpenPartition[] = [];
  for (const partition of partitionsOf(draft, job)) {
    if (partition.status !== "active" || !partition.outdated) continue;
    const { index } = partition;
    const { old, tries, readySteadyMs, previousId } = partition.outdated;
    const view = draft.node(old.nodeId);
    const obstacle = whyNotInPlaceOf(draft, job, old, tries);
    if (!view?.presence.connected || lastFailedTrial(job, tries)) continue;
    if (readySteadyMs > draft.now.steadyMs) dueMs.push(readySteadyMs);
    else if (!obstacle) {
      const fallbackVersion = fallbackFor(job, old, view);
      const isFinal = (fallbackVersion === undefined && !isJudged(job)) || undefined;
      const update = { isInPlace: true, fallbackVersion, isFinal };
      offers.make(view, { partition: index, previousId, readySteadyMs, update }, false);
    } else {
      dueMs.push(recheckAt(draft, job, obstacle));
      if (isMovable(job.spec))
        moving.push({ ...moveOf(old, readySteadyMs), previousId: previousId ?? old.id });
    }
  }
  placePartitions(draft, job, moving);
  return dueMs;
}

function isJudged({ rollout, monitoring }: Job): boolean {
  return rollout !== undefined || monitoring !== undefined;
}

/**
 * Whether a triggered version has failed its trial on a node that was idle until the rollout was
 * over. Nothing reverts the fleet then, so that node goes back alone.
 */
export function hasFailedLate(job: Job, { update, isHealthy, failure }: Execution): boolean {
  if (!job.spec.Trigger || isJudged(job) || isHealthy || !failure) return false;
  return update?.fallbackVersion !== undefined && speaksAgainstVersion(failure);
}

/** The last of a node's failed trials, once it has had enough of them to stay on the old version. */
export function lastFailedTrial(job: Job, tries: Execution[]): Execution | undefined {
  const failed = tries.filter((each) => hasFailedLate(job, each));
  return failed.length >= FAILED_RUNS_MAX ? failed.at(-1) : undefined;
}

/** A node must not go back by itself to a version that the fleet has been taken off. */
function fallbackFor(job: Job, old: Execution, { node }: NodeView): number | undefined {
  const wasReverted = job.revert && !job.rollout && isUpToDate(jobAt(job, job.revert.from), old);
  if (!updatePolicyOf(job.spec).AutoRevert || wasReverted) return undefined;
  // A version that has not passed its trial there may be as broken as the next.
  const passesItOn = !old.isHealthy && node.info.features?.includes(HEALTH_REPORTS);
  return (passesItOn ? old.update?.fallbackVersion : undefined) ?? old.jobVersion;
}

/** When to see whether a share that the obstacle keeps from the job's version can have it after all. */
export function recheckAt({ now }: Draft, { spec }: Job, obstacle: Obstacle): number {
  return obstacle.final && !isMovable(spec)
    ? NEVER
    : Math.min(obstacle.untilSteadyMs, now.steadyMs + RECHECK_MS);
}

/** What keeps the job's version off a node, given the room that the old copy will leave. */
export function whyNotInPlaceOf(
  draft: Draft,
  job: Job,
  old: Execution,
  tries: Execution[],
): Obstacle | undefined {
  const view = draft.node(old.nodeId);
  if (!view) return undefined;
  const past = tries.filter(({ nodeId }) => nodeId === old.nodeId);
  // A cordon or a taint keeps new work away, and only a drain new versions too.
  const { drainBySteadyMs } = view.node.arrangement ?? {};
  const node = { ...view.node, arrangement: { drainBySteadyMs } };
  return obstacleOn(draft, { ...view, node }, job, needsOf(job.spec, job.spec.Tasks[0]), past, old);
}

/** Whether a replica may be started elsewhere while it still runs. */
export function isMovable(spec: Job["spec"]): boolean {
  return traitsOf(spec).hasReplicas === true && !isPinned(spec);
}

/** As an update, so that the next node fetches all that it needs before it reports the start. */
export function moveOf({ partition, id }: Execution, readySteadyMs: number): OpenPartition {
  return { status: "open", index: partition, readySteadyMs, previousId: id, update: {} };
}

/** Once a copy has started, those of its share that it was to replace are over. */
export function retirePredecessors(draft: Draft, started: Execution): void {
  const job = draft.liveJob(started.jobId);
  if (!job || !isLongRunning(job.spec)) return;
  const slot = slotOf(job.spec, started);
  const near = isPerNode(job.spec)
    ? draft.executionsOn(started.nodeId).filter(({ jobId }) => jobId === job.id)
    : draft.executionsOf(job.id);
  const copies = near.filter(
    (other) => other.state !== "Publishing" && slotOf(job.spec, other) === slot,
  );
  // Not by sequence: a node may start the old version again after the new one was assigned to it.
  for (const copy of copies) {
    if (copy.jobVersion < started.jobVersion)
      cancelExecutions(draft, [copy], `${REPLACED_BY} version ${started.jobVersion}`);
    else if (copy.sequence < started.sequence && copy.nodeId !== started.nodeId)
      cancelExecutions(draft, [copy], `Moved to ${started.nodeId}`);
  }
}

/** Calls off what no version wants any more, and lets go of the versions that no longer run. */
export function dropUnwanted(draft: Draft, job: Job): void {
  // A version with a wrong constraint must not stop the old one everywhere before it has proved itself.
  const { Constraints } = jobAt(job, job.rollout?.stableVersion ?? job.version).spec;
  const strays = draft.executionsOf(job.id).filter(({ nodeId }) => {
    const labels = draft.node(nodeId)?.node.info.labels ?? {};
    return !matchesRequired(labels, Constraints) && !matchesRequired(labels, job.spec.Constraints);
  });
  cancelExecutions(draft, strays, "The node no longer matches the job's constraints");
  if (!job.carried) return;

  const stable = job.rollout && jobAt(job, job.rollout.stableVersion);
  const isFallback = ({ previousId = "" }: Execution): boolean => {
    const previous = draft.execution(job.id, previousId);
    return previous !== undefined && isUpToDate(job, previous) && hasFailedLate(job, previous);
  };
  const isWanted = (each: Execution): boolean =>
    isUpToDate(job, each) || isFallback(each) || (stable !== undefined && isUpToDate(stable, each));
  const live = draft.executionsOf(job.id).filter(isLive);
  stopInPlace(
    draft,
    job.id,
    live.filter((each) => each.run === 0 && !isWanted(each)),
    `${REPLACED_BY} version ${job.version}`,
  );
  cancelExecutions(
    draft,
    live.filter((each) => each.partition >= job.spec.Count && (each.run > 0 || isWanted(each))),
    `Scaled to ${job.spec.Count}`,
  );

  const inUse = new Set([(job.rollout ?? job.monitoring)?.stableVersion]);
  for (const each of draft.executionsOf(job.id).filter(isLive))
    inUse.add(each.jobVersion).add(each.isHealthy ? undefined : each.update?.fallbackVersion);
  const carried = job.carried.filter(({ version }) => inUse.has(version));
  if (carried.length < job.carried.length)
    draft.amendJob(draft.liveJob(job.id) ?? job, {
      carried: carried.length > 0 ? carried : undefined,
    });
}
