import { isUtf8 } from "node:buffer";
import type {
  FailedChangeReply,
  FailedMessageView,
  Missing,
  TallyView,
  TriggerReply,
} from "../../../core/api/replies/index.ts";
import { invalid } from "../../../core/base/errors.ts";
import { isoTime } from "../../../core/base/iso-time.ts";
import type { Job } from "../../../core/model/job.ts";
import type { FailedMessage, TriggerStats } from "../../../core/model/trigger.ts";
import { forEachConcurrently } from "../../../core/platform/promises.ts";
import type { FailedQuestion, FailedReply } from "../../../core/protocol/messages.ts";
import type { Pace } from "../../fleet/trigger-activity.ts";
import { disconnectSignal, type RouteContext, type Services } from "../framework/context.ts";
import { jobParam, ONE_JOB } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { listing, PAGING, pageToken, pagingParams } from "../framework/paging.ts";
import { flagParameter, NAMESPACE } from "../framework/parameters.ts";
import { triggerStatsOf, wholeSeconds } from "../views/trigger-stats.ts";
import { byNodeId, NODE, NODES_AT_ONCE, triggerNodesOf } from "./trigger-nodes.ts";

const WORST_FIRST = flagParameter(
  "worst_first",
  "Orders the nodes by failures and drops, and then by queued messages",
);

type Query = Omit<FailedQuestion, "type" | "inquiryId">;

interface Targets {
  jobId: string;
  /** The nodes to ask. */
  nodeIds: string[];
  offline: Missing;
}

/** A trigger's counters and failed messages. The messages are on the nodes, so those routes query them. */
export function triggerRoutes(add: AddRoute, services: Services): void {
  const { records, writer, nodeQueries, disconnections, triggerActivity, now } = services;

  async function triggeredJobParam(c: RouteContext): Promise<Job> {
    const job = await jobParam(c, records);
    if (!job.spec.Trigger) throw invalid("The job has no Trigger", "See `dunlin job describe`.");
    return job;
  }

  /** A node that the request names is queried even if it has reported no failure yet. */
  async function targetsOf(c: RouteContext): Promise<Targets> {
    const { job, only, connected, offline } = await triggerNodesOf(c, services);
    // An agent that reports no queue is too old to understand the query.
    const asked = [...connected].filter(([, { queue }]) => queue && (only || queue.failed > 0));
    return { jobId: job.id, nodeIds: asked.map(([nodeId]) => nodeId), offline };
  }

  async function ask(
    nodeId: string,
    query: Query,
    missing: Missing,
    signal: AbortSignal,
  ): Promise<FailedReply | undefined> {
    const reply = await nodeQueries.request(nodeId, { type: "failed-query", ...query }, signal);
    if (reply?.type === "failed-messages") return reply;
    missing.push({ NodeID: nodeId, Reason: "did not answer" });
    return undefined;
  }

  async function change(c: RouteContext, action: Query["action"]): Promise<FailedChangeReply> {
    const { jobId, nodeIds, offline: Missing } = await targetsOf(c);
    const Items: FailedChangeReply["Items"] = [];
    const changeOn = async (NodeID: string, signal: AbortSignal): Promise<void> => {
      const reply = await ask(NodeID, { jobId, action }, Missing, signal);
      if (reply) Items.push({ NodeID, Messages: reply.count });
    };
    await forEachConcurrently(nodeIds, NODES_AT_ONCE, disconnectSignal(c), changeOn);
    return { Items: Items.sort(byNodeId), Missing: Missing.sort(byNodeId) };
  }

  add("GET jobs/:id/trigger/failed", {
    id: "listFailedMessages",
    summary: "The messages that a trigger's runs failed on, oldest first, one node to a page",
    parameters: [NAMESPACE, NODE, ...PAGING],
    reply: "FailedMessagesReply",
    async handle(c) {
      const { jobId, nodeIds, offline } = await targetsOf(c);
      const { limit, after: cursor = "", reverse } = pagingParams(c);
      if (reverse)
        throw invalid("reverse: failed messages are listed oldest first", "Leave it out.");
      const [firstNodeId = "", lastId] = cursor.split(" ");
      const [nodeId, nextNodeId] = nodeIds.filter((id) => id >= firstNodeId);
      const Missing = cursor ? [] : offline;
      if (nodeId === undefined) return { Items: [], NextToken: "", Missing };
      const after = nodeId === firstNodeId ? lastId : undefined;
      const query: Query = { jobId, action: "list", after, limit };
      const reply = await ask(nodeId, query, Missing, disconnectSignal(c));
      const messages = reply?.messages ?? [];
      const next = reply?.hasMore ? `${nodeId} ${messages.at(-1)?.id}` : nextNodeId;
      return {
        Items: messages.map((message) => failedMessageView(nodeId, message)),
        NextToken: next ? pageToken(next) : "",
        Missing,
      };
    },
  });

  add("POST jobs/:id/trigger/failed/replay", {
    id: "replayFailedMessages",
    summary: "Puts the failed messages back into their queues",
    parameters: [NAMESPACE, NODE],
    reply: "FailedChangeReply",
    handle: (c) => change(c, "replay"),
  });

  add("DELETE jobs/:id/trigger/failed", {
    id: "discardFailedMessages",
    summary: "Deletes the failed messages",
    parameters: [NAMESPACE, NODE],
    reply: "FailedChangeReply",
    handle: (c) => change(c, "discard"),
  });

  add("GET jobs/:id/trigger/history", {
    id: "getTriggerHistory",
    summary: "A daemon's trigger in each minute of the last four hours, in total or on one node",
    parameters: [...ONE_JOB, NODE],
    reply: "TriggerHistoryReply",
    async handle(c) {
      const job = await triggeredJobParam(c);
      const samples = triggerActivity.historyOf(job.id, NODE.of(c));
      return {
        Items: samples.map(({ atMs, runsPerSecond, queued, oldestAgeMs, failed, dropped }) => ({
          Time: new Date(atMs).toISOString(),
          RunsPerSecond: runsPerSecond,
          Queued: queued,
          OldestAgeSeconds: wholeSeconds(oldestAgeMs),
          Failed: failed ?? 0,
          Dropped: dropped ?? 0,
        })),
      };
    },
  });

  add("GET jobs/:id/trigger", {
    id: "getTrigger",
    summary: "What a job's trigger has done, as its nodes last reported",
    parameters: [...ONE_JOB, WORST_FIRST, ...PAGING],
    reply: "TriggerReply",
    async handle(c) {
      const job = await triggeredJobParam(c);
      const all = [...triggerStatsOf(writer.state, job, now().wallMs, disconnections)].map(
        ([nodeId, stats]) =>
          triggerStatsView(nodeId, stats, triggerActivity.paceOf(job.id, nodeId)),
      );
      const queued = ({ Queue }: TallyView): number => (Queue ? Queue.Waiting + Queue.Unsent : 0);
      if (WORST_FIRST.of(c))
        all.sort((a, b) => b.Failed + b.Dropped - a.Failed - a.Dropped || queued(b) - queued(a));
      const sum = (field: keyof TriggerReply["Totals"]): number =>
        all.reduce((total, each) => total + each[field], 0);
      return {
        Totals: { Runs: sum("Runs"), Failed: sum("Failed"), Dropped: sum("Dropped") },
        ...listing(c, all),
      };
    },
  });
}

function failedMessageView(NodeID: string, message: FailedMessage): FailedMessageView {
  const payload = Buffer.from(message.payload, "base64");
  return {
    NodeID,
    Time: new Date(message.atMs).toISOString(),
    JobVersion: message.version,
    Reason: message.reason,
    IsOutput: message.isOutput,
    Topic: message.topic,
    Size: message.bytes,
    Payload: message.payload,
    Text: isUtf8(payload) ? payload.toString() : undefined,
  };
}

function triggerStatsView(NodeID: string, stats: TriggerStats, pace: Pace): TallyView {
  const { queue } = stats;
  return {
    NodeID,
    Runs: stats.runs,
    Failed: stats.failed,
    Dropped: stats.dropped,
    RunsPerSecond: pace.runsPerSecond,
    LastRun: isoTime(stats.lastRunAtMs),
    NextRun: isoTime(stats.nextRunAtMs),
    WaitsBecause: stats.waitsBecause,
    Queue: queue && {
      Waiting: queue.waiting,
      Unsent: queue.unsent,
      Failed: queue.failed,
      Bytes: queue.bytes,
      OldestAgeSeconds: wholeSeconds(pace.oldestAgeMs),
    },
    Failures: stats.failures.map(({ atMs, message }) => ({
      Time: new Date(atMs).toISOString(),
      Message: message,
    })),
  };
}
