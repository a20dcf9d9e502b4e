import { Hono } from "hono";
import { parseDocument } from "../../core/model/document.ts";
import { invalid } from "../../core/model/errors.ts";
import { awaitsApproval, type Execution } from "../../core/model/execution.ts";
import { fields, oneOf, text, validate } from "../../core/model/schema/fields.ts";
import { quote } from "../../core/model/wording.ts";
import { readBody, SMALL_BODY_BYTES_MAX } from "../http/request-body.ts";
import type { Env, Services } from "./context.ts";
import type { Listing } from "./job-routes.ts";
import { jobParam, namespaceParam, pageOf, pagingParams } from "./query.ts";
import { type ExecutionView, executionView } from "./views.ts";

export interface DecisionReply {
  Items: { ExecutionID: string; NodeID: string }[];
}

const decisionSchema = fields({
  Action: oneOf(["approve", "reject"]),
  Reason: text(500).optional(),
  NodeID: text(64).optional(),
  ExecutionID: text(64).optional(),
});

/** The bids that wait for someone's approval. */
export function bidRoutes({ jobs, records, writer }: Services): Hono<Env> {
  const app = new Hono<Env>();

  app.get("/bids", (c) => {
    const { state } = writer;
    const namespace = namespaceParam(c);
    const held = [...state.nodeIds()]
      .flatMap((nodeId) => [...state.executionsOn(nodeId)])
      .filter((bid) => awaitsApproval(bid) && (!namespace || bid.namespace === namespace))
      .sort((a, b) => a.sequence - b.sequence);
    const { items, token } = pageOf(held, pagingParams(c));
    const Items = items.map((bid) => executionView(bid, undefined));
    return c.json({ Items, NextToken: token } satisfies Listing<ExecutionView>);
  });

  app.on(["PUT", "POST"], "/jobs/:id/bids", async (c) => {
    // A filter that was ignored would decide more bids than were meant.
    const stray = Object.keys(c.req.query()).find((name) => name !== "namespace");
    if (stray)
      throw invalid(
        `${quote(stray)} is not a parameter here`,
        "Put NodeID or ExecutionID in the body.",
      );
    const body = parseDocument(await readBody(c.env.incoming, SMALL_BODY_BYTES_MAX)) ?? {};
    const {
      Action,
      Reason,
      NodeID,
      ExecutionID = "",
    } = validate(decisionSchema, body, "The request");
    const isMeant = ({ id, nodeId }: Execution): boolean =>
      id.startsWith(ExecutionID) && (NodeID === undefined || nodeId === NodeID);
    const { id } = await jobParam(c, records);
    const decided = await jobs.decideBids(id, isMeant, {
      approves: Action === "approve",
      reason: Reason,
    });
    const Items = decided.map((bid) => ({ ExecutionID: bid.id, NodeID: bid.nodeId }));
    return c.json({ Items } satisfies DecisionReply);
  });

  return app;
}
