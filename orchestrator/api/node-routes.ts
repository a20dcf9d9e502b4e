import { Hono } from "hono";
import { DunlinError } from "../../core/model/errors.ts";
import { oneOf } from "../../core/model/schema/fields.ts";
import { matchesAll } from "../../core/model/selectors.ts";
import { listSome, quote } from "../../core/model/wording.ts";
import type { Env, Services } from "./context.ts";
import { type NodeStateView, nodeView } from "./node-view.ts";
import { labelsParam, pageOf, pagingParams, param } from "./query.ts";

export interface NodeListing {
  Nodes: NodeStateView[];
  NextToken: string;
}

const free = ({ Info }: NodeStateView) => Info.ComputeNodeInfo.AvailableCapacity;

/** Capacities are negated, so that the freest node comes first. */
const SORT_KEYS = {
  id: ({ Info }) => Info.NodeID,
  type: ({ Info }) => Info.NodeType,
  status: ({ ConnectionState }) => ConnectionState.Status,
  approval: ({ Membership }) => Membership,
  available_cpu: (node) => -free(node).CPU,
  available_memory: (node) => -free(node).Memory,
  available_disk: (node) => -free(node).Disk,
  available_gpu: (node) => -free(node).GPU,
} satisfies Record<string, (node: NodeStateView) => string | number>;

const orderSchema = oneOf(Object.keys(SORT_KEYS) as (keyof typeof SORT_KEYS)[]);
const statusSchema = oneOf(["CONNECTED", "DISCONNECTED"]);
const approvalSchema = oneOf(["PENDING", "APPROVED", "REJECTED"]);

export function nodeRoutes({ writer }: Services): Hono<Env> {
  const app = new Hono<Env>();

  app.get("/", (c) => {
    const { state } = writer;
    const labels = labelsParam(c);
    const status = param(c, "filter-status", statusSchema);
    const approval = param(c, "filter-approval", approvalSchema);
    const keyOf = SORT_KEYS[param(c, "order_by", orderSchema) ?? "id"];
    const nodes = [...state.nodeIds()]
      .sort()
      .flatMap((nodeId) => state.node(nodeId) ?? [])
      .filter(
        (node) =>
          matchesAll(node.info.labels, labels) && (!approval || node.membership === approval),
      )
      .map((node) => nodeView(state, node))
      .filter(({ ConnectionState }) => !status || ConnectionState.Status === status)
      .sort((a, b) => Number(keyOf(a) > keyOf(b)) - Number(keyOf(a) < keyOf(b)));
    const { items, token } = pageOf(nodes, pagingParams(c));
    return c.json({ Nodes: items, NextToken: token } satisfies NodeListing);
  });

  app.get("/:id", (c) => {
    const { state } = writer;
    const name = c.req.param("id");
    const ids = state.node(name)
      ? [name]
      : [...state.nodeIds()].filter((id) => id.startsWith(name));
    if (ids.length > 1) {
      const message = `Several nodes start with ${quote(name)}: ${listSome(ids, 5)}`;
      throw new DunlinError("BadRequest", message, "Give more of the name.");
    }
    const node = state.node(ids[0] ?? "");
    if (node) return c.json({ Node: nodeView(state, node) });
    throw new DunlinError(
      "NotFound",
      `No node is named ${quote(name)}`,
      "See them all with `dunlin node list`.",
    );
  });

  return app;
}
