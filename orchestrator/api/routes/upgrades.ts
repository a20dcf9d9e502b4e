import * as z from "zod";
import type { UpgradeReply, UpgradeView } from "../../../core/api/replies/index.ts";
import { parseDuration } from "../../../core/base/duration.ts";
import { invalid } from "../../../core/base/errors.ts";
import {
  either,
  fields,
  flag,
  integer,
  list,
  matching,
  oneOf,
  text,
  validate,
} from "../../../core/jobfile/schema/fields.ts";
import { waveSizeSchema } from "../../../core/jobfile/schema/job-schema.ts";
import { bundleVersionSchema } from "../../../core/jobfile/schema/upgrade-schema.ts";
import type { Node } from "../../../core/model/node.ts";
import { DEFAULT_UPDATE } from "../../../core/model/rollout.ts";
import { matchesAll, parseSelector } from "../../../core/model/selectors.ts";
import { manifestOf, TARGET_STATES } from "../../../core/model/upgrade.ts";
import { withoutPasswords } from "../../../core/platform/logger.ts";
import { commonProtocol, describeMismatch, PROTOCOLS } from "../../../core/protocol/versions.ts";
import { nodeNamed } from "../../fleet/node-registry.ts";
import type { AgentChange, Upgrade, UpgradeWithTargets } from "../../upgrades/upgrade.ts";
import { UPGRADE_ACTIONS } from "../../upgrades/upgrades.ts";
import type { RouteContext, Services } from "../framework/context.ts";
import { idOf } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { listing, PAGING } from "../framework/paging.ts";
import { durationSchema } from "../framework/parameters.ts";
import { summarise } from "../views/node-outcomes.ts";

const DEFAULT_DEADLINE_MS = 300_000;

const within = (min: string, max: string): z.ZodType<number> =>
  durationSchema.refine((ms) => ms >= parseDuration(min) && ms <= parseDuration(max), {
    message: "is out of range",
    params: { hint: `Give at least ${min}, and at most ${max}.` },
  });

const settingName = matching(
  /^[a-z][a-z0-9-]{0,63}$/,
  "a setting's name",
  "Write it like max-executions.",
);

const upgradeSchema = fields({
  Version: bundleVersionSchema.optional(),
  Settings: z.record(settingName, either(Array.isArray, list(text(), 64), text())).optional(),
  Nodes: list(text(64), 10_000),
  Selector: text().optional(),
  All: flag.optional(),
  Canary: integer(0, 10_000).default(DEFAULT_UPDATE.Canary),
  MaxParallel: waveSizeSchema.default(DEFAULT_UPDATE.MaxParallel),
  HealthyAfter: within("0s", "24h").default(parseDuration(DEFAULT_UPDATE.HealthyAfter)),
  Deadline: within("1s", "24h").default(DEFAULT_DEADLINE_MS),
});
type Request = z.infer<typeof upgradeSchema>;

const actionSchema = fields({ Action: oneOf(UPGRADE_ACTIONS) });
const numberOf = (c: RouteContext): number =>
  validate(integer(1, Number.MAX_SAFE_INTEGER), idOf(c), "The upgrade's ID");

/** New versions and new settings for agents. */
export function upgradeRoutes(add: AddRoute, { upgrades, bundles, writer }: Services): void {
  async function changeIn({ Version, Settings }: Request): Promise<AgentChange> {
    if (Settings) {
      const entries = Object.entries(Settings);
      if (Version || entries.length === 0)
        throw invalid(
          "Settings: must name at least one setting, and can't be combined with Version",
          "Change the version and the settings in separate upgrades.",
        );
      return {
        settings: Object.fromEntries(entries.map(([name, values]) => [name, [values].flat()])),
      };
    }
    const found = await bundles.ofVersion(Version);
    const entries = found.bundles.map(({ manifest, signatures }) => {
      const { platform, protocols } = manifestOf({ manifest, signatures });
      if (commonProtocol(PROTOCOLS, protocols) !== undefined)
        return [platform, { manifest, signatures }];
      const { message, hint } = describeMismatch(protocols, PROTOCOLS);
      throw invalid(`No node could come back on ${found.version}. ${message}`, hint);
    });
    return { version: found.version, bundles: Object.fromEntries(entries) };
  }

  function nodesIn({ Nodes, Selector = "", All }: Request): Node[] {
    const constraints = parseSelector(Selector);
    if ([Nodes.length > 0, constraints.length > 0, All].filter(Boolean).length !== 1)
      throw invalid("Choose the nodes in one way", "Name them, give a selector, or ask for all.");
    const { state } = writer;
    const named = [...new Set(Nodes)].map((name) => nodeNamed(state, name));
    const outsider = named.find(({ membership }) => membership !== "APPROVED");
    if (outsider) throw invalid(`${outsider.id} is not approved`, "Approve it, or leave it out.");
    const chosen = (named.length > 0 ? named : state.nodes()).filter(
      ({ membership, info }) => membership === "APPROVED" && matchesAll(info.labels, constraints),
    );
    if (chosen.length === 0)
      throw invalid("No approved node matches", "See their labels with `dunlin node list`.");
    return chosen.sort((a, b) => (a.id < b.id ? -1 : 1));
  }

  function replyOf(c: RouteContext, { upgrade, targets }: UpgradeWithTargets): UpgradeReply {
    const rows = [...targets.values()].map(({ keyId, name, state, reason = "" }) => {
      const NodeID = writer.state.nodeWithKey(keyId)?.id ?? name;
      const isOffline = state === "Waiting" && !writer.state.presence(NodeID).connected;
      const behind = state === "Waiting" ? upgrades.firstFor(keyId) : undefined;
      const Reason = behind && behind !== upgrade.number ? `waits for upgrade ${behind}` : reason;
      return { NodeID, State: isOffline ? ("Offline" as const) : state, Reason };
    });
    const Summary = summarise(rows, [...TARGET_STATES, "Offline"]);
    return { ...upgradeView(upgrade), Summary, ...listing(c, rows) };
  }

  add("POST upgrades", {
    id: "beginUpgrade",
    summary: "Rolls out a version or settings to agents: a canary first, then waves",
    role: "admin",
    parameters: PAGING,
    fields: upgradeSchema,
    reply: "UpgradeReply",
    async handle(c, request) {
      const pace = {
        canary: request.Canary,
        maxParallel: request.MaxParallel,
        healthyAfterMs: request.HealthyAfter,
        deadlineMs: request.Deadline,
      };
      const nodes = nodesIn(request);
      const change = await changeIn(request);
      return replyOf(c, await upgrades.begin(change, pace, nodes, c.var.caller.name));
    },
  });

  add("GET upgrades", {
    id: "listUpgrades",
    summary: "The last 100 upgrades, the oldest first",
    parameters: PAGING,
    reply: "UpgradeListing",
    handle: async (c) => listing(c, (await upgrades.list()).map(upgradeView)),
  });

  add("GET upgrades/:id", {
    id: "getUpgrade",
    summary: "An upgrade's state on each node",
    parameters: PAGING,
    reply: "UpgradeReply",
    handle: async (c) => replyOf(c, await upgrades.read(numberOf(c))),
  });

  add("PUT|POST upgrades/:id", {
    id: "steerUpgrade",
    summary: "Pauses, resumes or aborts an upgrade",
    role: "admin",
    parameters: PAGING,
    fields: actionSchema,
    reply: "UpgradeReply",
    handle: async (c, { Action }) =>
      replyOf(c, await upgrades.applyAction(numberOf(c), Action, c.var.caller.name)),
  });
}

function upgradeView(upgrade: Upgrade): UpgradeView {
  const { number, change, state, pausedBecause, createdBy, createdAtMs } = upgrade;
  return {
    ID: number,
    ...("version" in change
      ? { Version: change.version }
      : { Settings: withoutPasswords(change.settings) }),
    State: state,
    PausedBecause: pausedBecause,
    CreatedBy: createdBy,
    CreatedAt: new Date(createdAtMs).toISOString(),
  };
}
