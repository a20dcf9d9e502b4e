import type { Missing, StateView } from "../../../core/api/replies/index.ts";
import { invalid } from "../../../core/base/errors.ts";
import { descriptorOf } from "../../../core/model/task/engines/engines.ts";
import { isStream } from "../../../core/model/trigger.ts";
import { newTag } from "../../../core/platform/ids.ts";
import { forEachConcurrently } from "../../../core/platform/promises.ts";
import {
  STATE_BYTES_MAX,
  STATE_QUERIES,
  type StateQuestion,
  type StateReply,
} from "../../../core/protocol/messages.ts";
import { disconnectSignal, type RouteContext, type Services } from "../framework/context.ts";
import type { AddRoute } from "../framework/operation.ts";
import { PAGING, pageByKey, pagingParams } from "../framework/paging.ts";
import { NAMESPACE } from "../framework/parameters.ts";
import { byNodeId, NODE, NODES_AT_ONCE, triggerNodesOf } from "./trigger-nodes.ts";

/** The orchestrator holds a whole page of states in memory. */
const NODES_PER_PAGE_MAX = 16;

/** A handler's state is on its nodes, so these routes query them. */
export function handlerStateRoutes(add: AddRoute, services: Services): void {
  const { writer, nodeQueries, random } = services;

  /** Lists the nodes that can be asked, and the others with their reasons. */
  async function targetsOf(
    c: RouteContext,
  ): Promise<{ jobId: string; nodeIds: string[]; missing: Missing }> {
    const { job, only, connected, offline: missing } = await triggerNodesOf(c, services);
    const { Trigger, Tasks } = job.spec;
    if (!isStream(Trigger) || !Tasks.some(({ Engine }) => descriptorOf(Engine).runsHandlers))
      throw invalid(
        "The job has no handler, and so no state",
        "A handler is a script that defines onMessage or onTick.",
      );
    if (only && connected.size + missing.length === 0)
      missing.push({ NodeID: only, Reason: "does not run the job" });
    const nodeIds: string[] = [];
    for (const NodeID of connected.keys()) {
      if (writer.state.node(NodeID)?.info.features?.includes(STATE_QUERIES)) nodeIds.push(NodeID);
      else missing.push({ NodeID, Reason: "has an agent that is too old for this" });
    }
    return { jobId: job.id, nodeIds, missing };
  }

  /** Returns the reason if the node gives no usable answer. */
  async function ask(
    nodeId: string,
    query: Pick<StateQuestion, "jobId" | "request">,
    signal: AbortSignal,
  ): Promise<StateReply | string> {
    const reply = await nodeQueries.request(nodeId, { type: "state-query", ...query }, signal);
    if (reply?.type !== "state") return "did not answer";
    return reply.problem ? `failed: ${reply.problem}` : reply;
  }

  async function read(
    NodeID: string,
    jobId: string,
    signal: AbortSignal,
  ): Promise<StateView | string> {
    const readId = newTag(random);
    const parts: Buffer[] = [];
    for (let [offset, bytes] = [0, 1]; offset < bytes; offset += STATE_BYTES_MAX.part) {
      const request = { action: "show", readId, offset } as const;
      const reply = await ask(NodeID, { jobId, request }, signal);
      if (typeof reply === "string") return reply;
      parts.push(Buffer.from(reply.part, "base64"));
      bytes = reply.bytes;
    }
    const Text = Buffer.concat(parts).toString();
    try {
      const State: unknown = JSON.parse(Text);
      // JSON that nests too deeply can be parsed, and would then fail the whole reply.
      JSON.stringify(State);
      return { NodeID, State, Text };
    } catch {
      return "sent a state that can't be shown as JSON";
    }
  }

  add("GET jobs/:id/trigger/state", {
    id: "listHandlerStates",
    summary: `A handler's state on each node, for up to ${NODES_PER_PAGE_MAX} nodes to a page`,
    // A state may still hold a secret that the job no longer has, which the node can't mask.
    role: "submit",
    parameters: [NAMESPACE, NODE, ...PAGING],
    reply: "StatesReply",
    async handle(c) {
      const { jobId, nodeIds, missing } = await targetsOf(c);
      const paging = pagingParams(c);
      const limit = Math.min(paging.limit, NODES_PER_PAGE_MAX);
      const keyed = nodeIds.map((key) => ({ key }));
      const { items, token } = pageByKey(keyed, { ...paging, limit });
      const signal = disconnectSignal(c);
      const found = await Promise.all(items.map(({ key }) => read(key, jobId, signal)));
      const unread = items.flatMap(({ key: NodeID }, index) => {
        const Reason = found[index];
        return typeof Reason === "string" ? [{ NodeID, Reason }] : [];
      });
      return {
        Items: found.filter((each) => typeof each !== "string"),
        NextToken: token,
        Missing: [...(paging.after === undefined ? missing : []), ...unread].sort(byNodeId),
      };
    },
  });

  add("DELETE jobs/:id/trigger/state", {
    id: "resetHandlerStates",
    summary: "Empties a handler's state, and restarts the handler",
    parameters: [NAMESPACE, NODE],
    reply: "StateResetReply",
    async handle(c) {
      const { jobId, nodeIds, missing } = await targetsOf(c);
      const Items: { NodeID: string }[] = [];
      const resetOn = async (NodeID: string, signal: AbortSignal): Promise<void> => {
        const reply = await ask(NodeID, { jobId, request: { action: "reset" } }, signal);
        if (typeof reply === "string") missing.push({ NodeID, Reason: reply });
        else Items.push({ NodeID });
      };
      await forEachConcurrently(nodeIds, NODES_AT_ONCE, disconnectSignal(c), resetOn);
      return { Items: Items.sort(byNodeId), Missing: missing.sort(byNodeId) };
    },
  });
}
