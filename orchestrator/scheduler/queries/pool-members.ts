import { groupBy } from "../../../core/base/group-by.ts";
import type { Job } from "../../../core/model/job.ts";
import { isBackgroundJob } from "../../../core/model/job-spec.ts";
import type { Node } from "../../../core/model/node.ts";
import { DEFAULT_POOL, poolOf } from "../../../core/model/queue.ts";
import { NO_RESOURCES, type Resources } from "../../../core/model/resources.ts";
import type { Snapshot } from "../plan/snapshot.ts";
import { defaultPoolOf } from "../plan/waiting-queue.ts";

/** What the reports on pools need to know of an approved node. Times are on the steady clock. */
export interface PoolMember {
  node: Node;
  pool: string;
  /** The node's capacity, or none unless it is connected or holds work. */
  capacity: Resources;
  outside: Resources;
  idleSinceMs: number | undefined;
  silentSinceMs: number | undefined;
}

/** Reading the nodes is most of a report's cost, so a caller may read them a slice at a time. */
export function poolMembers(
  snapshot: Snapshot,
  nodeIds: readonly string[] = snapshot.nodeIds(),
): PoolMember[] {
  return nodeIds.flatMap((id) => {
    const node = snapshot.node(id);
    if (node?.membership !== "APPROVED") return [];
    const { connected, sinceSteadyMs, vitals } = snapshot.presence(id);
    const isPresent = connected || snapshot.usage(id).executions > 0;
    const isIdle = connected && !isInUse(snapshot, id);
    return {
      node,
      pool: poolOf(node.info),
      capacity: isPresent ? node.info.capacity : NO_RESOURCES,
      outside: isPresent && vitals?.outside ? { ...NO_RESOURCES, ...vitals.outside } : NO_RESOURCES,
      idleSinceMs: isIdle ? Math.max(sinceSteadyMs, snapshot.workedUntil(id) ?? 0) : undefined,
      silentSinceMs: connected ? undefined : sinceSteadyMs,
    };
  });
}

/** Daemons don't count, since every node has them. */
function isInUse(snapshot: Snapshot, nodeId: string): boolean {
  const isBusy = [...snapshot.executionsOn(nodeId)].some(({ jobId }) => {
    const job = snapshot.job(jobId);
    return !job || !isBackgroundJob(job.spec);
  });
  return isBusy || [...snapshot.reservingJobIds(nodeId)].length > 0;
}

/** Sorted by name. A pool that has no node is listed if a job waits for it. */
export function membersByPool(
  snapshot: Snapshot,
  members: PoolMember[],
): [pool: string, members: PoolMember[]][] {
  const pools = groupBy(members, ({ pool }) => pool);
  const named = [...snapshot.waiting.lanes()].map(({ jobs }) => defaultPoolOf(jobs[0] as Job));
  for (const pool of pools.size === 0 ? [DEFAULT_POOL, ...named] : named)
    pools.set(pool, pools.get(pool) ?? []);
  return [...pools].sort(([a], [b]) => (a < b ? -1 : 1));
}
