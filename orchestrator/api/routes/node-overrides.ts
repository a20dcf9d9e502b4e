import type { NodeReply } from "../../../core/api/replies/index.ts";
import { invalid } from "../../../core/base/errors.ts";
import { quote } from "../../../core/base/messages.ts";
import { fields, list, text } from "../../../core/jobfile/schema/fields.ts";
import { labelsSchema } from "../../../core/jobfile/schema/job-schema.ts";
import { OVERRIDES_MAX } from "../../../core/model/node.ts";
import type { Labels } from "../../../core/model/selectors.ts";
import { type NodeRegistry, nodeNamed } from "../../fleet/node-registry.ts";
import type { RouteContext, Services } from "../framework/context.ts";
import { nodeParam, ONE_NODE } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { durationSchema } from "../framework/parameters.ts";
import { nodeView } from "../views/nodes.ts";

const DEFAULT_DRAIN_MS = 3_600_000;

const editSchema = fields({ Set: labelsSchema, Remove: list(text(256)) });
const drainSchema = fields({ Deadline: durationSchema.default(DEFAULT_DRAIN_MS) });

/** Labels, taints, cordons and drains. Each route returns the updated node. */
export function nodeOverrideRoutes(
  add: AddRoute,
  { nodeRegistry, writer, disconnections, now }: Services,
): void {
  async function updateOverrides(
    c: RouteContext,
    what: string,
    change: Parameters<NodeRegistry["updateOverrides"]>[3],
  ): Promise<NodeReply> {
    const ref = await nodeParam(c, writer);
    await nodeRegistry.updateOverrides(ref, what, c.var.caller.name, change);
    return { Node: nodeView(writer.state, nodeNamed(writer.state, ref), disconnections, now()) };
  }

  for (const [kind, id] of [
    ["labels", "labelNode"],
    ["taints", "taintNode"],
  ] as const) {
    add(`PUT|POST nodes/:id/${kind}`, {
      id,
      summary: `Sets or removes a node's ${kind}`,
      role: "admin",
      parameters: ONE_NODE,
      fields: editSchema,
      reply: "NodeReply",
      handle(c, edit) {
        const words = [
          ...Object.entries(edit.Set).map((pair) =>
            pair[1] === "" && kind === "taints" ? pair[0] : pair.join("="),
          ),
          ...edit.Remove.map((key) => `${key}-`),
        ];
        return updateOverrides(c, `Set the ${kind} ${words.join(" ")} on`, (before) => ({
          ...before,
          [kind]: edited(before[kind], edit, kind),
        }));
      },
    });
  }

  add("PUT|POST nodes/:id/cordon", {
    id: "cordonNode",
    summary: "Keeps new batch and service work off a node",
    role: "admin",
    parameters: ONE_NODE,
    reply: "NodeReply",
    handle: (c) => updateOverrides(c, "Cordoned", (before) => ({ ...before, isCordoned: true })),
  });

  add("PUT|POST nodes/:id/uncordon", {
    id: "uncordonNode",
    summary: "Ends a cordon or a drain",
    role: "admin",
    parameters: ONE_NODE,
    reply: "NodeReply",
    handle: (c) => updateOverrides(c, "Uncordoned", ({ labels, taints }) => ({ labels, taints })),
  });

  add("PUT|POST nodes/:id/drain", {
    id: "drainNode",
    summary: "Moves work off a node, and stops what is left at the deadline",
    role: "admin",
    parameters: ONE_NODE,
    fields: drainSchema,
    reply: "NodeReply",
    handle: (c, { Deadline }) =>
      updateOverrides(c, "Drained", (before, nowMs) => ({
        ...before,
        isCordoned: true,
        drainBySteadyMs: nowMs + Deadline,
      })),
  });
}

function edited(
  before: Labels = {},
  edit: { Set: Labels; Remove: string[] },
  kind: string,
): Labels | undefined {
  const absent = edit.Remove.find((key) => !Object.hasOwn(before, key));
  if (absent !== undefined)
    throw invalid(
      `${quote(absent)} is not among the ${kind} that were set through the API`,
      "A label that the node gives itself can only be overridden.",
    );
  const entries = Object.entries({ ...before, ...edit.Set }).filter(
    ([key]) => !edit.Remove.includes(key),
  );
  if (entries.length > OVERRIDES_MAX)
    throw invalid(`That would be more than ${OVERRIDES_MAX} ${kind}`, "Remove some.");
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
