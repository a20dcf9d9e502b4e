import type { QueueReply, QueueView } from "../../../core/api/replies/index.ts";
import { groupBy } from "../../../core/base/group-by.ts";
import { fields, validate } from "../../../core/jobfile/schema/fields.ts";
import { queueNameSchema } from "../../../core/jobfile/schema/job-schema.ts";
import { QUEUE_FIELDS } from "../../../core/jobfile/schema/queue-schema.ts";
import type { Job } from "../../../core/model/job.ts";
import { type Queue, queueOf } from "../../../core/model/queue.ts";
import { sumResources } from "../../../core/model/resources.ts";
import { queueNamed } from "../../jobs/queues.ts";
import {
  defaultPoolOf,
  hasUseForCapacity,
  inQueueOrder,
} from "../../scheduler/plan/waiting-queue.ts";
import { type PoolShares, poolShares } from "../../scheduler/queries/pool-shares.ts";
import {
  DEFAULT_DELAYS,
  type ScalingSignal,
  scalingSignals,
} from "../../scheduler/queries/scaling.ts";
import type { RouteContext, Services } from "../framework/context.ts";
import { idOf } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { durationSchema, NAMESPACE, namespaceFilter, parameter } from "../framework/parameters.ts";
import { jobViewer } from "../views/jobs.ts";
import { readPoolMembers } from "../views/pool-members.ts";

type NodeDuration = { NodeID: string; Seconds: number };

const WAITING_SHOWN_MAX = 100;

const IDLE_FOR = parameter(
  "idle_for",
  durationSchema,
  "How long a node must have been idle; by default 20m",
);
const DISCONNECTED_FOR = parameter(
  "disconnected_for",
  durationSchema,
  "How long a node must have been disconnected; by default 10m",
);

const queueFields = fields(QUEUE_FIELDS);

/** Queues, their shares of each pool, and what an autoscaler needs to know. */
export function queueRoutes(add: AddRoute, { queues, writer, now }: Services): void {
  async function describe(c: RouteContext, queue: Queue): Promise<QueueReply> {
    const members = await readPoolMembers(writer);
    const { state } = writer;
    const isListed = namespaceFilter(c);
    const waiting = [...state.waiting.lanes()]
      .filter(hasUseForCapacity)
      .filter(({ jobs }) => queueOf((jobs[0] as Job).spec) === queue.name)
      .flatMap(({ jobs }) =>
        jobs.filter(({ spec }) => isListed(spec.Namespace)).slice(0, WAITING_SHOWN_MAX),
      )
      .sort(inQueueOrder);
    // The limit applies to each pool, so that one pool's backlog does not hide another pool's jobs.
    const shown = [...groupBy(waiting, defaultPoolOf).values()]
      .flatMap((jobs) => jobs.slice(0, WAITING_SHOWN_MAX))
      .sort(inQueueOrder);
    return {
      Queue: queueView(queue, poolShares(state, members)),
      Waiting: shown
        .map((job) => state.job(job.id) ?? job)
        .map(jobViewer(state, now(), { isList: true })),
    };
  }

  add("GET queues", {
    id: "listQueues",
    summary: "Each queue's share and usage, and each pool's",
    reply: "QueueListing",
    async handle() {
      const members = await readPoolMembers(writer);
      const pools = poolShares(writer.state, members);
      const all = [...writer.state.queues()].sort((a, b) => (a.name < b.name ? -1 : 1));
      return {
        Items: all.map((queue) => queueView(queue, pools)),
        Pools: pools.map(({ pool, nodeCount, capacity, outside, queues: shares }) => ({
          Name: pool,
          Nodes: nodeCount,
          Capacity: capacity,
          Used: sumResources(shares.map(({ used }) => used)),
          Outside: outside,
        })),
      };
    },
  });

  add("GET queues/:id", {
    id: "getQueue",
    summary: "A queue, and its waiting jobs in order",
    parameters: [NAMESPACE],
    reply: "QueueReply",
    handle: (c) => describe(c, queueNamed(writer.state, idOf(c))),
  });

  add("PUT|POST queues/:id", {
    id: "setQueue",
    summary: "Makes a queue, or changes the fields that are given",
    role: "admin",
    parameters: [NAMESPACE],
    fields: queueFields,
    reply: "QueueReply",
    async handle(c, { Weight, Quota, Namespaces }) {
      const name = validate(queueNameSchema, idOf(c), "The name");
      const limits = Object.entries(Quota ?? {}).filter(([, limit]) => limit !== undefined);
      const change = (before: Queue): Queue => ({
        ...before,
        weight: Weight ?? before.weight,
        ...(Quota && { quota: limits.length > 0 ? Object.fromEntries(limits) : undefined }),
        ...(Namespaces && { namespaces: Namespaces.length > 0 ? Namespaces : undefined }),
      });
      return describe(c, await queues.change(name, change, c.var.caller.name));
    },
  });

  add("DELETE queues/:id", {
    id: "deleteQueue",
    summary: "Deletes a queue that has no jobs. The default one only loses its settings",
    role: "admin",
    reply: "Empty",
    handle: (c) => queues.delete(idOf(c), c.var.caller.name).then(() => ({})),
  });

  add("GET scaling", {
    id: "getScaling",
    summary:
      "For each pool, how many more nodes the waiting work needs, and which are idle or gone",
    parameters: [IDLE_FOR, DISCONNECTED_FOR],
    reply: "ScalingReply",
    async handle(c) {
      const delays = {
        idleMs: IDLE_FOR.of(c) ?? DEFAULT_DELAYS.idleMs,
        disconnectedMs: DISCONNECTED_FOR.of(c) ?? DEFAULT_DELAYS.disconnectedMs,
      };
      const members = await readPoolMembers(writer);
      const signals = scalingSignals(writer.state, now().steadyMs, delays, members);
      return {
        Items: signals.map(({ pool, nodeCount, nodesWanted, waiting, idle, disconnected }) => ({
          Pool: pool,
          Nodes: nodeCount,
          NodesWanted: nodesWanted,
          Waiting: waiting,
          Idle: idle.map(durationView),
          Disconnected: disconnected.map(durationView),
        })),
      };
    },
  });
}

function queueView({ name, weight, quota, namespaces }: Queue, pools: PoolShares[]): QueueView {
  const Pools = pools.flatMap(({ pool, queues }) =>
    queues
      .filter(({ queue }) => queue.name === name)
      .map(({ used, waiting, waitingJobs, usedShare, fairShare }) => ({
        Pool: pool,
        Used: used,
        Waiting: waiting,
        WaitingJobs: waitingJobs,
        UsedShare: Number(usedShare.toFixed(4)),
        FairShare: Number(fairShare.toFixed(4)),
      })),
  );
  return { Name: name, Weight: weight, Quota: quota, Namespaces: namespaces, Pools };
}

function durationView({ nodeId, forMs }: ScalingSignal["idle"][number]): NodeDuration {
  return { NodeID: nodeId, Seconds: Math.floor(forMs / 1000) };
}
