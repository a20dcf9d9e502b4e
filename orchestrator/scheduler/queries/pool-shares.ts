import { groupBy } from "../../../core/base/group-by.ts";
import type { Job } from "../../../core/model/job.ts";
import type { Node } from "../../../core/model/node.ts";
import {
  DEFAULT_POOL,
  dominantShare,
  poolOf,
  type Queue,
  queueOf,
} from "../../../core/model/queue.ts";
import {
  addResources,
  amountOf,
  kindsOf,
  multiplyResources,
  NO_RESOURCES,
  type Resources,
  subtractResources,
  sumResources,
} from "../../../core/model/resources.ts";
import type { Snapshot } from "../plan/snapshot.ts";
import { defaultPoolOf, hasUseForCapacity } from "../plan/waiting-queue.ts";
import { unplacedIn } from "./node-backlog.ts";

/** One queue in one pool. A share is the largest fraction of any one of the pool's resources. */
export interface QueueShare {
  queue: Queue;
  used: Resources;
  waiting: Resources;
  waitingJobs: number;
  usedShare: number;
  /** The queue's share by weight, limited to its demand, plus what it borrows from other queues. */
  fairShare: number;
}

export interface PoolShares {
  pool: string;
  nodes: Node[];
  /** The capacity of the nodes that are connected or hold work. */
  capacity: Resources;
  outside: Resources;
  queues: QueueShare[];
}

export function membersByPool(snapshot: Snapshot): Map<string, Node[]> {
  const nodes = snapshot.nodeIds().flatMap((id) => snapshot.node(id) ?? []);
  const pools = groupBy(
    nodes.filter(({ membership }) => membership === "APPROVED"),
    ({ info }) => poolOf(info),
  );
  const named = [...snapshot.waiting.lanes()].map(({ jobs }) => defaultPoolOf(jobs[0] as Job));
  for (const pool of pools.size === 0 ? [DEFAULT_POOL, ...named] : named)
    pools.set(pool, pools.get(pool) ?? []);
  return new Map([...pools].sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** How each pool is divided now. This reads every waiting job, so it is for reports and not for scheduling. */
export function poolShares(snapshot: Snapshot): PoolShares[] {
  const lanes = groupBy([...snapshot.waiting.lanes()].filter(hasUseForCapacity), ({ jobs }) =>
    queueAndPoolOf(jobs[0] as Job),
  );
  return [...membersByPool(snapshot)].map(([pool, nodes]) => {
    const present = nodes.filter(
      ({ id }) => snapshot.presence(id).connected || snapshot.usage(id).executions > 0,
    );
    const capacity = sumResources(present.map(({ info }) => info.capacity));
    const outside = sumResources(
      present.map(({ id }) => ({ ...NO_RESOURCES, ...snapshot.presence(id).vitals?.outside })),
    );
    const queues = [...snapshot.queues()].map((queue): QueueShare => {
      let [waiting, waitingJobs] = [NO_RESOURCES, 0];
      for (const lane of lanes.get(`${queue.name}/${pool}`) ?? []) {
        waitingJobs += lane.jobs.length;
        for (const [role, { resources }] of lane.needs.entries()) {
          const count = unplacedIn(snapshot, lane, role);
          waiting = addResources(waiting, multiplyResources(resources, count));
        }
      }
      // Capacity that is reserved for a waiting job is still used by other tasks, and must not count twice.
      const used = subtractResources(
        snapshot.usedBy(queue.name, pool),
        snapshot.reservedBy(queue.name, pool),
      );
      return {
        queue,
        used,
        waiting,
        waitingJobs,
        usedShare: dominantShare(used, capacity),
        fairShare: 0,
      };
    });
    divide(queues, capacity);
    return { pool, nodes, capacity, outside, queues };
  });
}

function queueAndPoolOf(job: Job): string {
  return `${queueOf(job.spec)}/${defaultPoolOf(job)}`;
}

/** Divides the pool by weight. What a queue does not need, or its quota forbids, is lent to the others. */
function divide(queues: QueueShare[], capacity: Resources): void {
  const asks = queues.map((share) => {
    const demand = addResources(share.used, share.waiting);
    const { quota = {}, weight } = share.queue;
    const allowed = Math.min(
      1,
      ...kindsOf(demand).map((kind) => {
        const amount = amountOf(demand, kind);
        return amount > 0 ? amountOf(quota, kind, amount) / amount : 1;
      }),
    );
    return { share, weight, asked: allowed * dominantShare(demand, capacity) };
  });
  let left = 1;
  let weights = asks.reduce((sum, { weight }) => sum + weight, 0);
  for (const { share, weight, asked } of asks.sort(
    (a, b) => a.asked / a.weight - b.asked / b.weight,
  )) {
    share.fairShare = Math.min(asked, (left * weight) / weights);
    left -= share.fairShare;
    weights -= weight;
  }
}
