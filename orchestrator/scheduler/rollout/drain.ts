import { failure } from "../../../core/base/failure.ts";
import { type Execution, isBidding, isLive } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning } from "../../../core/model/job-spec.ts";
import { attemptsBySlot, type OpenPartition, restartAt, turnsOf } from "../job/partitions.ts";
import { stopInPlace } from "../job/pinned-replicas.ts";
import { placePartitions } from "../placement/placement.ts";
import type { Draft } from "../plan/draft.ts";
import { isMovable, moveOf } from "./replacement.ts";

/**
 * Batch and ops work may finish on a drained node until the deadline, and a replica may wait as long for
 * another node. Daemons go last, since the others may need them, and with them the replicas that can't move.
 */
export function stopOnDrainedNodes(draft: Draft, jobId: string): void {
  const job = draft.liveJob(jobId);
  if (!job) return;
  for (const execution of draft.executionsOf(jobId).filter(isLive)) {
    const { nodeId, state } = execution;
    const deadlineMs = deadlineOn(draft, execution);
    // What only uploads is no load, and stopping it would cost its result.
    if (deadlineMs === undefined || state === "Publishing") continue;
    // A node that is out of reach can't be told, and its copy would be a second one.
    if (!draft.snapshot.presence(nodeId).connected && job.spec.Disconnect.ReplaceAfter === "never")
      continue;
    const isDue = deadlineMs <= draft.now.steadyMs;
    const message = `${nodeId} is being drained`;
    const mayGo = (): boolean => !isMovable(job.spec) && hasOnlyTheLast(draft, nodeId);
    if (isBidding(execution) || (isLongRunning(job.spec) && (isDue || mayGo()))) {
      stopInPlace(draft, jobId, [execution], message);
    } else if (isDue) {
      const cause = failure(
        "Drained",
        `${message}, and the deadline has passed`,
        "Give the drain a longer --deadline.",
      );
      draft.updateExecution(execution, { state: "Failed", message: cause.message, failure: cause });
    }
  }
}

/**
 * Offers the replicas on drained nodes to the others. Each runs on until one has started it, since a
 * node with room may still decline. Answers with when to ask again.
 */
export function moveOffDrainedNodes(draft: Draft, job: Job): number[] {
  if (!isMovable(job.spec)) return [];
  const hasItsTurn = turnsOf(job);
  const moving = [...attemptsBySlot(draft, job)].flatMap(([slot, attempts]): OpenPartition[] => {
    const [only, another] = attempts.filter((each) => isLive(each) && each.state !== "Publishing");
    if (!only || another || deadlineOn(draft, only) === undefined) return [];
    const version = hasItsTurn(slot, attempts) ? undefined : job.rollout?.stableVersion;
    const tries = attempts.filter(({ sequence }) => sequence > only.sequence);
    const readySteadyMs = Math.max(restartAt(job, tries), draft.now.steadyMs);
    return [{ ...moveOf(only, readySteadyMs), version }];
  });
  const isReady = ({ readySteadyMs }: OpenPartition): boolean =>
    readySteadyMs <= draft.now.steadyMs;
  const { obstacles } = placePartitions(draft, job, moving.filter(isReady));
  return [
    ...obstacles.map(({ untilSteadyMs }) => untilSteadyMs),
    ...moving.filter((each) => !isReady(each)).map(({ readySteadyMs }) => readySteadyMs),
  ];
}

export function drainDeadlines(draft: Draft, live: Execution[]): number[] {
  return live
    .flatMap((execution) => deadlineOn(draft, execution) ?? [])
    .filter((atMs) => atMs > draft.now.steadyMs);
}

/** Whether it has a replica that would leave if there were room elsewhere. */
export function waitsToMove(draft: Draft, { spec }: Job, live: Execution[]): boolean {
  return traitsOf(spec).hasReplicas === true && drainDeadlines(draft, live).length > 0;
}

function deadlineOn(draft: Draft, { nodeId }: Execution): number | undefined {
  return draft.node(nodeId)?.node.arrangement?.drainBySteadyMs;
}

function hasOnlyTheLast(draft: Draft, nodeId: string): boolean {
  return [...draft.snapshot.executionsOn(nodeId)].every(({ jobId, id }) => {
    const execution = draft.execution(jobId, id);
    const spec = draft.liveJob(jobId)?.spec;
    return !execution || !isLive(execution) || !spec || (isLongRunning(spec) && !isMovable(spec));
  });
}
