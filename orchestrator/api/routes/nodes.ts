import { invalid } from "../../../core/base/errors.ts";
import { fields, oneOf, text } from "../../../core/jobfile/schema/fields.ts";
import type { Node } from "../../../core/model/node.ts";
import type { Resources } from "../../../core/model/resources.ts";
import { matchesAll } from "../../../core/model/selectors.ts";
import { admitsMore } from "../../gateway/join-tokens.ts";
import type { Snapshot } from "../../scheduler/plan/snapshot.ts";
import { Backlogs } from "../../scheduler/queries/node-backlog.ts";
import type { Services } from "../framework/context.ts";
import { KEY_ID, nodeParam, nodeRefParam, ONE_NODE } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { PAGING, pageOf, pagingParams } from "../framework/paging.ts";
import { LABELS, parameter } from "../framework/parameters.ts";
import { mapSlices } from "../framework/slices.ts";
import { freeOn, nodeView } from "../views/nodes.ts";

const free = (state: Snapshot, node: Node): Resources => freeOn(node.info, state.usage(node.id));
const statusOf = (state: Snapshot, { id }: Node): string =>
  state.presence(id).connected ? "CONNECTED" : "DISCONNECTED";

/** Capacities are negated, so that the freest node comes first. */
const SORT_KEYS = {
  id: (_state, { id }) => id,
  type: () => "Compute",
  status: statusOf,
  approval: (_state, { membership }) => membership,
  available_cpu: (state, node) => -free(state, node).CPU,
  available_memory: (state, node) => -free(state, node).Memory,
  available_disk: (state, node) => -free(state, node).Disk,
  available_gpu: (state, node) => -free(state, node).GPU,
} satisfies Record<string, (state: Snapshot, node: Node) => string | number>;

const compare = <T>(a: T, b: T): number => Number(a > b) - Number(a < b);

const ORDER = parameter(
  "order_by",
  oneOf(Object.keys(SORT_KEYS) as (keyof typeof SORT_KEYS)[]),
  "By default id",
);
const STATUS = parameter(
  "filter-status",
  oneOf(["CONNECTED", "DISCONNECTED"]),
  "Only nodes with this connection status",
);
const APPROVAL = parameter(
  "filter-approval",
  oneOf(["PENDING", "APPROVED", "REJECTED"]),
  "Only nodes with this membership",
);

// The ignored fields are those that Bacalhau's clients add.
const changeSchema = fields(
  {
    Action: oneOf(["approve", "reject", "forget", "delete", "revoke", "replace"]),
    With: text(64).optional(),
  },
  ["NodeID", "Message", "Namespace", "IdempotencyToken", "Credential", "Headers"],
);

export function nodeRoutes(
  add: AddRoute,
  { writer, nodeRegistry, joinTokens, disconnections, now }: Services,
): void {
  add("GET nodes", {
    id: "listNodes",
    summary: "Nodes",
    parameters: [LABELS, STATUS, APPROVAL, ORDER, ...PAGING],
    reply: "NodeListing",
    async handle(c) {
      const { state } = writer;
      const labels = LABELS.of(c);
      const status = STATUS.of(c);
      const approval = APPROVAL.of(c);
      const keyOf = SORT_KEYS[ORDER.of(c) ?? "id"];
      const isListed = (node: Node): boolean =>
        matchesAll(node.info.labels, labels) &&
        (!approval || node.membership === approval) &&
        (!status || statusOf(state, node) === status);
      const ranked = await mapSlices([...state.sortedNodeIds()], (ids) =>
        ids
          .flatMap((id) => state.node(id) ?? [])
          .filter(isListed)
          .map((node) => ({ node, key: keyOf(state, node) })),
      );
      // The sort is stable, so equal nodes stay in the order of their names.
      if (keyOf !== SORT_KEYS.id) ranked.sort((a, b) => compare(a.key, b.key));
      const { items, token } = pageOf(ranked, pagingParams(c));
      const backlogs = new Backlogs(state);
      return {
        Nodes: items.map(({ node }) => nodeView(state, node, disconnections, now(), backlogs)),
        NextToken: token,
      };
    },
  });

  add("GET nodes/:id", {
    id: "getNode",
    summary: "A node, by its name or the start of it",
    parameters: ONE_NODE,
    reply: "NodeReply",
    async handle(c) {
      const node = await nodeParam(c, writer);
      return { Node: nodeView(writer.state, node, disconnections, now()) };
    },
  });

  /** A stolen device's SD card may still hold the join token, in a file that its owner wrote. */
  async function warningsOnRevoking({ origin }: Node): Promise<string[]> {
    const token = (await joinTokens.list()).find(
      ({ id }) => origin?.type === "token" && id === origin.tokenId,
    );
    if (!token || !admitsMore(token)) return [];
    return [
      `The token with which it joined admits more devices. If it is on the device, run \`dunlin join-token revoke ${token.id}\`.`,
    ];
  }

  // These actions need the full name, because a prefix could match the wrong node.
  add("PUT|POST nodes/:id", {
    id: "changeNode",
    summary: "Approves, rejects, forgets, revokes or replaces a node",
    role: "admin",
    parameters: [KEY_ID],
    reply: "NodeChangeReply",
    fields: changeSchema,
    async handle(c, { Action, With }) {
      const [ref, by] = [nodeRefParam(c), c.var.caller.name];
      if ((Action === "replace") !== (With !== undefined))
        throw invalid(
          "With: is required for the action replace, and not allowed for any other",
          "Name the node that takes over.",
        );
      if (Action !== "revoke" && Action !== "replace") {
        await nodeRegistry[Action === "delete" ? "forget" : Action](ref, by);
        return { Success: true, Warnings: [] };
      }
      const { node, exposed } = await (With === undefined
        ? nodeRegistry.revoke(ref, by)
        : nodeRegistry.replace(ref, With, by));
      const Warnings = Action === "revoke" ? await warningsOnRevoking(node) : [];
      if (exposed.length > 0)
        Warnings.push(
          `The device was given these secrets. Change them where they are used, and set them again: ${exposed.join(", ")}.`,
        );
      return { Success: true, Warnings, SecretsToRotate: exposed };
    },
  });
}
