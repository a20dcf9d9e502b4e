import { groupBy } from "../../../core/base/group-by.ts";
import type { Job } from "../../../core/model/job.ts";
import { dominantShare, type Queue, queueOf } from "../../../core/model/queue.ts";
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
import { membersByPool, type PoolMember, poolMembers } from "./pool-members.ts";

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
  nodeCount: number;
  /** The capacity of the nodes that are connected or hold work. */
  capacity: Resources;
  outside: Resources;
  queues: QueueShare[];
}

/** How each pool is divided now. This reads every waiting job, so it is for reports and not for scheduling. */
export function poolShares(
  snapshot: Snapshot,
  members: PoolMember[] = poolMembers(snapshot),
): PoolShares[] {
  const lanes = groupBy([...snapshot.waiting.lanes()].filter(hasUseForCapacity), ({ jobs }) =>
    queueAndPoolOf(jobs[0] as Job),
  );
  return membersByPool(snapshot, members).map(([pool, own]) => {
    const capacity = sumResources(own.map((member) => member.capacity));
    const outside = sumResources(own.map((member) => member.outside));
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
    return { pool, nodeCount: own.length, capacity, outside, queues };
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
