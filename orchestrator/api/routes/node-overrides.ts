import type { NodeReply } from "../../../core/api/replies/index.ts";
import { invalid } from "../../../core/base/errors.ts";
import { quote } from "../../../core/base/messages.ts";
import { fields, list, oneOf, text, textMap } from "../../../core/jobfile/schema/fields.ts";
import { labelsSchema } from "../../../core/jobfile/schema/job-schema.ts";
import { OVERRIDES_MAX } from "../../../core/model/node.ts";
import { LABEL_KEY, LABEL_KEY_HINT, type Labels } from "../../../core/model/selectors.ts";
import {
  DEFAULT_TAINT_EFFECT,
  effectOf,
  listTaints,
  TAINT_EFFECTS,
} from "../../../core/model/taints.ts";
import { type NodeRegistry, nodeNamed } from "../../fleet/node-registry.ts";
import type { RouteContext, Services } from "../framework/context.ts";
import { nodeParam, ONE_NODE } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { durationSchema } from "../framework/parameters.ts";
import { nodeView } from "../views/nodes.ts";

const DEFAULT_DRAIN_MS = 3_600_000;

const EDIT_FIELDS = { Set: labelsSchema, Remove: list(text(256)) };
const taintsSchema = fields({
  ...EDIT_FIELDS,
  Effects: textMap(LABEL_KEY, LABEL_KEY_HINT, oneOf(TAINT_EFFECTS)).describe(
    "By key, the effect of each taint in Set; NoSchedule by default",
  ),
});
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

  add("PUT|POST nodes/:id/labels", {
    id: "labelNode",
    summary: "Sets or removes a node's labels",
    role: "admin",
    parameters: ONE_NODE,
    fields: fields(EDIT_FIELDS),
    reply: "NodeReply",
    handle(c, edit) {
      const set = Object.entries(edit.Set).map((pair) => pair.join("="));
      return updateOverrides(c, describeEdit("labels", set, edit), (before) => ({
        ...before,
        labels: edited(before.labels, edit, "labels"),
      }));
    },
  });

  add("PUT|POST nodes/:id/taints", {
    id: "taintNode",
    summary: "Sets or removes a node's taints",
    role: "admin",
    parameters: ONE_NODE,
    fields: taintsSchema,
    reply: "NodeReply",
    handle(c, edit) {
      const stray = Object.keys(edit.Effects).find((key) => !Object.hasOwn(edit.Set, key));
      if (stray !== undefined)
        throw invalid(`Effects: ${quote(stray)} is not in Set`, "Give each taint's value too.");
      const set = { taints: edit.Set, taintEffects: edit.Effects };
      return updateOverrides(c, describeEdit("taints", listTaints(set), edit), (before) => {
        const taints = edited(before.taints, edit, "taints");
        const effects = Object.keys(taints ?? {})
          .map((key) => [key, effectOf(Object.hasOwn(edit.Set, key) ? set : before, key)] as const)
          .filter(([, effect]) => effect !== DEFAULT_TAINT_EFFECT);
        const taintEffects = effects.length > 0 ? Object.fromEntries(effects) : undefined;
        return { ...before, taints, taintEffects };
      });
    },
  });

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
    handle: (c) =>
      updateOverrides(c, "Uncordoned", ({ labels, taints, taintEffects }) => ({
        labels,
        taints,
        taintEffects,
      })),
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

function describeEdit(kind: string, set: string[], { Remove }: { Remove: string[] }): string {
  return `Set the ${kind} ${[...set, ...Remove.map((key) => `${key}-`)].join(" ")} on`;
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
