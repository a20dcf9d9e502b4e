import { groupBy } from "../../../core/base/group-by.ts";
import { type Needs, whyFull, whyUnfit, whyUnschedulable } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import type { GangSpec } from "../../../core/model/job-spec.ts";
import {
  addUsage,
  NO_USAGE,
  type Node,
  type NodeInfo,
  type Usage,
} from "../../../core/model/node.ts";
import { dominantShare, queueOf } from "../../../core/model/queue.ts";
import {
  addResources,
  amountOf,
  kindsOf,
  multiplyResources,
  type Reservation,
  type Resources,
  sumResources,
} from "../../../core/model/resources.ts";
import { Accounts, allocationsOf } from "../plan/queue-usage.ts";
import type { Snapshot } from "../plan/snapshot.ts";
import { defaultPoolOf } from "../plan/waiting-queue.ts";
import { EPSILON } from "../sharing/fair-share.ts";
import { unplacedByJob } from "./node-backlog.ts";
import { membersByPool, type PoolMember, poolMembers } from "./pool-members.ts";

export interface ScalingSignal {
  pool: string;
  nodeCount: number;
  nodesWanted: number;
  /** What the waiting work needs, limited by quotas. */
  waiting: Resources;
  idle: NodeDuration[];
  disconnected: NodeDuration[];
}

interface NodeDuration {
  nodeId: string;
  forMs: number;
}

/** A number of tasks with the same needs. */
interface Batch {
  needs: Needs;
  count: number;
  /** No two replicas of a service share a node. */
  nodesMin: number;
  gang: GangSpec | undefined;
}

/** A real or hypothetical node, with the tasks that are packed onto it so far. */
interface Bin {
  info: NodeInfo;
  usage: Usage;
}

export interface ScalingDelays {
  idleMs: number;
  disconnectedMs: number;
}

export const DEFAULT_DELAYS: ScalingDelays = { idleMs: 1_200_000, disconnectedMs: 600_000 };

/** For an autoscaler: how many nodes each pool lacks, and which it could do without. */
export function scalingSignals(
  snapshot: Snapshot,
  nowMs: number,
  delays: ScalingDelays,
  members: PoolMember[] = poolMembers(snapshot),
): ScalingSignal[] {
  const waiting = groupBy(waitingBatches(snapshot), ({ pool }) => pool);
  return membersByPool(snapshot, members).map(([pool, own]) => {
    const nodes = own.map(({ node }) => node);
    const batches = waiting.get(pool) ?? [];
    const { nodesWanted, countedOn } = nodesFor(snapshot, batches, nodes);
    const lasting = (since: "idleSinceMs" | "silentSinceMs", leastMs: number): NodeDuration[] =>
      own
        .map((member) => ({
          nodeId: member.node.id,
          forMs: nowMs - (member[since] ?? Number.POSITIVE_INFINITY),
        }))
        .filter(({ forMs }) => forMs >= leastMs)
        .sort((a, b) => b.forMs - a.forMs);
    return {
      pool,
      nodeCount: nodes.length,
      nodesWanted,
      waiting: sumResources(
        batches.map(({ needs, count }) => multiplyResources(needs.resources, count)),
      ),
      idle: lasting("idleSinceMs", delays.idleMs).filter(({ nodeId }) => !countedOn.has(nodeId)),
      disconnected: lasting("silentSinceMs", delays.disconnectedMs),
    };
  });
}

/** A new node is no help to an ops job or a daemon, or to work beyond its quota. */
function waitingBatches(snapshot: Snapshot): (Batch & { pool: string })[] {
  const counted = new Accounts();
  const lanes = [...snapshot.waiting.lanes()];
  // Reserved capacity is part of both a queue's usage and its waiting work, and must not count twice.
  for (const { id } of lanes.flatMap(({ jobs }) => jobs)) {
    const job = snapshot.job(id);
    for (const allocation of allocationsOf(job))
      counted.add(queueOf(job?.spec ?? {}), allocation, -1);
  }
  return lanes.flatMap((lane) =>
    lane.needs.flatMap((needs, role) => {
      const { jobs } = lane;
      const first = jobs[0] as Job;
      if (needs.isPerNode) return [];
      const counts = unplacedByJob(snapshot, lane, role);
      const { name, quota = {} } = snapshot.queue(queueOf(first.spec));
      const pool = defaultPoolOf(first);
      const used = addResources(snapshot.usedBy(name), counted.of(name));
      const allowed = kindsOf(needs.resources).map((kind) =>
        timesInto(
          amountOf(quota, kind, Number.POSITIVE_INFINITY) - amountOf(used, kind),
          amountOf(needs.resources, kind),
        ),
      );
      const count = Math.min(
        counts.reduce((sum, each) => sum + each, 0),
        ...allowed,
      );
      counted.add(name, { pool, resources: multiplyResources(needs.resources, count) }, 1);
      const replicas = counts.reduce(
        (most, each, at) =>
          traitsOf((jobs[at] as Job).spec).hasReplicas ? Math.max(most, each) : most,
        0,
      );
      return count > 0
        ? [{ pool, needs, count, nodesMin: Math.min(count, replicas), gang: first.spec.Gang }]
        : [];
    }),
  );
}

/**
 * Packs the work, largest first, onto copies of the pool's newest node. An empty pool has no node to copy,
 * so it asks for one. A waiting gang may leave capacity free, so it is packed onto existing nodes first.
 */
function nodesFor(
  snapshot: Snapshot,
  batches: Batch[],
  nodes: Node[],
): { nodesWanted: number; countedOn: Set<string> } {
  const countedOn = new Set<string>();
  if (nodes.length === 0 || batches.length === 0)
    return { nodesWanted: Math.min(1, batches.length), countedOn };
  const model = nodes.reduce((a, b) => ((b.namedSteadyMs ?? 0) >= (a.namedSteadyMs ?? 0) ? b : a));
  const { info, arrangement: { taints, taintEffects } = {} } = model;
  const sizeOf = ({ needs }: Batch): number => dominantShare(needs.resources, info.capacity);
  const fitting = batches.filter(
    ({ needs }) => !whyUnfit(needs, info) && !whyUnschedulable(needs, { taints, taintEffects }),
  );
  const present = (fitting.some(({ gang }) => gang) ? nodes : [])
    .filter(({ id }) => snapshot.presence(id).connected)
    .map((node) => ({ node, bin: { info: node.info, usage: snapshot.usage(node.id) } }));
  const copies: Bin[] = [];
  for (const { needs, count, gang } of fitting.sort((a, b) => sizeOf(b) - sizeOf(a))) {
    let left = count;
    for (const { node, bin } of gang ? present : []) {
      const isNear = !gang?.Within || node.info.labels[gang.Within] === info.labels[gang.Within];
      if (!isNear || whyUnfit(needs, node.info) || whyUnschedulable(needs, node.arrangement))
        continue;
      const taken = fill(bin, needs.resources, left);
      if (taken > 0) countedOn.add(node.id);
      left -= taken;
    }
    for (let at = 0; left > 0; at++) {
      const copy = copies[at] ?? { info, usage: NO_USAGE };
      copies[at] = copy;
      left -= fill(copy, needs.resources, left);
    }
  }
  const nodesWanted = fitting.reduce(
    (most, { nodesMin }) => Math.max(most, nodesMin),
    copies.length,
  );
  return { nodesWanted, countedOn };
}

/** Adds as many of the tasks as fit, and returns how many. */
function fill(bin: Bin, each: Reservation, count: number): number {
  // An empty node takes at least one task that fits it, so that the packing ends.
  const hasCapacity = (): boolean =>
    (bin.usage === NO_USAGE && bin.info.executionsMax === 0) || !whyFull(each, bin.info, bin.usage);
  let taken = 0;
  for (; taken < count && hasCapacity(); taken++) bin.usage = addUsage(bin.usage, each, 1);
  return taken;
}

function timesInto(free: number, each: number): number {
  return each === 0 ? Number.POSITIVE_INFINITY : Math.max(0, Math.floor(free / each + EPSILON));
}
