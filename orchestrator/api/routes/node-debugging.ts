import { checkUpView } from "../../../core/api/check-up-view.ts";
import { DunlinError } from "../../../core/base/errors.ts";
import { integer, matching } from "../../../core/jobfile/schema/fields.ts";
import { LOG_EXCERPT, type Reply } from "../../../core/protocol/messages.ts";
import type { NodeRequest } from "../../fleet/node-queries.ts";
import { disconnectSignal, type RouteContext, type Services } from "../framework/context.ts";
import { nodeParam, ONE_NODE } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { parameter } from "../framework/parameters.ts";

const DEFAULT_LINES = 100;

const LINES = parameter(
  "lines",
  integer(0, LOG_EXCERPT.linesMax),
  `The last ${DEFAULT_LINES} by default`,
);
const AFTER = parameter(
  "after",
  matching(/^[\w-]{1,64}$/, "a place in a log", "Pass Next unchanged."),
  "An earlier reply's Next. Only later lines are returned",
);

/** An agent's own log and self-check, which are queried over its connection. */
export function nodeDebuggingRoutes(add: AddRoute, { writer, nodeQueries }: Services): void {
  async function ask<Type extends Reply["type"]>(
    c: RouteContext,
    request: NodeRequest,
    type: Type,
  ): Promise<Extract<Reply, { type: Type }>> {
    const { id } = await nodeParam(c, writer);
    const hint = `\`dunlin node describe ${id}\` shows what was last heard from it.`;
    if (!writer.state.presence(id).connected)
      throw new DunlinError("BadRequest", `${id} is not connected`, hint);
    const reply = await nodeQueries.request(id, request, disconnectSignal(c));
    if (reply?.type === type) return reply as Extract<Reply, { type: Type }>;
    throw new DunlinError("BadRequest", `${id} did not answer, so its link may be down`, hint);
  }

  add("GET nodes/:id/logs", {
    id: "getNodeLogs",
    summary: "The end of an agent's own log",
    role: "admin",
    parameters: [...ONE_NODE, LINES, AFTER],
    reply: "NodeLogReply",
    async handle(c) {
      const query = { linesMax: LINES.of(c) ?? DEFAULT_LINES, after: AFTER.of(c) };
      const { lines, next } = await ask(c, { type: "log-query", ...query }, "log");
      return { Lines: lines, Next: next };
    },
  });

  add("GET nodes/:id/doctor", {
    id: "checkNode",
    summary: "Has an agent check its device",
    role: "admin",
    parameters: ONE_NODE,
    reply: "CheckUpReply",
    async handle(c) {
      const { findings } = await ask(c, { type: "check-up" }, "findings");
      return { Items: checkUpView(findings) };
    },
  });
}
