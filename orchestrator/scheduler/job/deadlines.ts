import { parseDuration } from "../../../core/base/duration.ts";
import {
  awaitsApproval,
  BID_TTL_MS,
  type Execution,
  isBidding,
  isLive,
} from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import type { Presence } from "../../../core/model/node.ts";
import type { OpenPartition } from "./partitions.ts";

/** A deadline that never comes. All deadlines are in steady time. */
export const NEVER = Number.POSITIVE_INFINITY;

/** After a broken link, a node closes its dead connection before it reconnects, so it is briefly offline. */
const RECONNECT_GRACE_MS = 10_000;

export function totalDeadline({ spec, submittedSteadyMs }: Job): number {
  const { TotalTimeout } = spec.Tasks[0].Timeouts;
  return TotalTimeout > 0 && !spec.Trigger ? submittedSteadyMs + TotalTimeout * 1000 : NEVER;
}

/** Each retry of a partition gets the whole `QueueTimeout`. */
export function queueDeadline(
  { spec }: Job,
  { readySteadyMs }: Pick<OpenPartition, "readySteadyMs">,
): number {
  const { QueueTimeout } = spec.Tasks[0].Timeouts;
  return QueueTimeout > 0 ? readySteadyMs + QueueTimeout * 1000 : NEVER;
}

/** When an ops job skips a node that can't run it yet. */
export function skipDeadline(
  job: Job,
  partition: OpenPartition,
  { final }: { final: boolean },
  presence: Presence,
): number {
  if (!traitsOf(job.spec).skipsNodes) return NEVER;
  if (final) return partition.readySteadyMs;
  const deadline = queueDeadline(job, partition);
  if (presence.connected) return deadline;
  if (deadline !== NEVER) return deadline;
  // Just after the orchestrator starts, `sinceSteadyMs` of a node that has not connected is in the future.
  const { sinceSteadyMs, heardSteadyMs } = presence;
  const hasLeftSince = heardSteadyMs !== undefined && sinceSteadyMs >= partition.readySteadyMs;
  return sinceSteadyMs + (hasLeftSince ? RECONNECT_GRACE_MS : 0);
}

/** When to stop waiting for the execution's node to bid or to reconnect. */
export function executionDeadline(job: Job, execution: Execution, presence: Presence): number {
  if (!isLive(execution)) return NEVER;
  const silentSince = presence.connected ? NEVER : presence.sinceSteadyMs;
  const { ReplaceAfter } = job.spec.Disconnect;
  const lostAt = ReplaceAfter === "never" ? NEVER : silentSince + parseDuration(ReplaceAfter);
  if (awaitsApproval(execution)) return Math.min(lostAt, queueDeadline(job, execution));
  // A held bid is stored on the node, so it survives a disconnection as a run does.
  if (execution.state === "BidHeld" || !isBidding(execution)) return lostAt;
  if (traitsOf(job.spec).isAllOrNothing) {
    const hasBid = execution.state === "BidOffered";
    // Withdrawing a member's restart would stop its whole gang.
    if (execution.previousId !== undefined && (hasBid || !presence.connected)) return lostAt;
    // A member that has bid waits for the others.
    if (hasBid) return silentSince;
  }
  return Math.min(execution.changedSteadyMs + BID_TTL_MS, silentSince);
}
