import { isUtf8 } from "node:buffer";
import type {
  FailedChangeReply,
  FailedMessagesReply,
  FailedMessageView,
} from "../../../core/api/replies/index.ts";
import { invalid } from "../../../core/base/errors.ts";
import { text } from "../../../core/jobfile/schema/fields.ts";
import type { FailedMessage } from "../../../core/model/trigger.ts";
import { forEachConcurrently } from "../../../core/platform/promises.ts";
import type { FailedQuestion, FailedReply } from "../../../core/protocol/messages.ts";
import { nodeNamed } from "../../fleet/node-registry.ts";
import { disconnectSignal, type RouteContext, type Services } from "../framework/context.ts";
import { idOf, jobNamedBy } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { PAGING, pageToken, pagingParams } from "../framework/paging.ts";
import { NAMESPACE, parameter } from "../framework/parameters.ts";
import { triggerStatsOf } from "../views/trigger-stats.ts";

const NODE = parameter("node", text(64), "Only this node's messages");
const NODES_AT_ONCE = 256;

type Query = Omit<FailedQuestion, "type" | "inquiryId">;
type Missing = FailedChangeReply["Missing"];

interface Targets {
  jobId: string;
  /** The nodes to ask. */
  nodeIds: string[];
  offline: Missing;
}

/** The messages whose runs failed. They are stored on the nodes, so each route queries the nodes. */
export function failedMessageRoutes(add: AddRoute, services: Services): void {
  const { records, writer, nodeQueries, now } = services;

  /** A node that the request names is queried even if it has reported no failure yet. */
  async function targetsOf(c: RouteContext): Promise<Targets> {
    const job = await jobNamedBy(c, records, idOf(c));
    const name = NODE.of(c);
    const only = name === undefined ? undefined : nodeNamed(writer.state, name).id;
    if (!job.spec.Trigger || job.spec.Type !== "daemon")
      throw invalid("The job is not a daemon with a Trigger", "See `dunlin job describe`.");
    if (!writer.state.job(job.id))
      throw invalid(
        "The job has stopped",
        "Start it again with `dunlin job rerun`. Its nodes keep its messages for a week.",
      );
    const targets: Targets = { jobId: job.id, nodeIds: [], offline: [] };
    for (const [NodeID, { queue }] of triggerStatsOf(writer.state, job, now().wallMs)) {
      if (only !== undefined && NodeID !== only) continue;
      if (!writer.state.presence(NodeID).connected)
        targets.offline.push({ NodeID, Reason: "is not connected" });
      // An agent that reports no queue is too old to understand the query.
      else if (queue && (only || queue.failed > 0)) targets.nodeIds.push(NodeID);
    }
    return targets;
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
    const { jobId, nodeIds, offline } = await targetsOf(c);
    const result: FailedChangeReply = { Items: [], Missing: offline };
    await forEachConcurrently(
      nodeIds,
      NODES_AT_ONCE,
      disconnectSignal(c),
      async (NodeID, signal) => {
        const reply = await ask(NodeID, { jobId, action }, result.Missing, signal);
        if (reply) result.Items.push({ NodeID, Messages: reply.count });
      },
    );
    for (const list of [result.Items, result.Missing])
      list.sort((a, b) => a.NodeID.localeCompare(b.NodeID));
    return result;
  }

  add("GET jobs/:id/trigger/failed", {
    id: "listFailedMessages",
    summary: "The messages that a trigger's runs failed on, oldest first, one node to a page",
    parameters: [NAMESPACE, NODE, ...PAGING],
    reply: "FailedMessagesReply",
    async handle(c): Promise<FailedMessagesReply> {
      const { jobId, nodeIds, offline } = await targetsOf(c);
      const { limit, after: cursor = "", reverse } = pagingParams(c);
      if (reverse)
        throw invalid("reverse: failed messages are listed oldest first", "Leave it out.");
      const [firstNodeId = "", lastId] = cursor.split(" ");
      const [nodeId, nextNodeId] = nodeIds.filter((id) => id >= firstNodeId);
      const Missing = cursor ? [] : offline;
      if (nodeId === undefined) return { Items: [], NextToken: "", Missing };
      const after = nodeId === firstNodeId ? lastId : undefined;
      const reply = await ask(
        nodeId,
        { jobId, action: "list", after, limit },
        Missing,
        disconnectSignal(c),
      );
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
