import type { UpgradeReply, UpgradeView } from "../../core/api/replies/index.ts";
import { invalid } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { isSkippedAsUpToDate } from "../../core/model/status-messages.ts";
import type { Settings } from "../../core/model/upgrade.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import type { UpgradeAction, UpgradeRequest } from "../client/inputs.ts";
import type { ClientFlags } from "../settings/options.ts";
import { withSettings } from "../settings/remote-settings.ts";
import { showNodeProgress, summaryLines } from "../terminal/outcomes.ts";
import { printList, printOutput } from "../terminal/output.ts";
import {
  formatSettings,
  formatTime,
  type Line,
  printStderr,
  sentence,
  withoutPassword,
} from "../terminal/print.ts";
import { clientFor } from "./connect.ts";

const WATCH_INTERVAL_MS = 500;
const UNDER_WAY = ["Waiting", "Fetching", "Trying"];

interface BeginFlags extends ClientFlags {
  selector: string[];
  all?: boolean;
  canary?: number;
  maxParallel?: string;
  healthyAfter?: string;
  deadline?: string;
  detach?: boolean;
}

export function upgradeNodes(names: string[], flags: BeginFlags & { to?: string }): Promise<void> {
  return begin({ Version: flags.to }, names, flags);
}

/** Each word is a node's name, a `NAME=VALUE` or a `NAME-`. */
export function configureNodes(words: string[], flags: BeginFlags): Promise<void> {
  const isChange = (word: string): boolean => word.includes("=") || word.endsWith("-");
  const settings: Settings = {};
  for (const change of words.filter(isChange)) {
    const [, name = "", value] = /^([^=]*?)(?:=(.*)|-)$/s.exec(change) ?? [];
    if (value === "")
      throw invalid(
        `${quote(withoutPassword(change))} has no value`,
        `To restore the device's own value, write ${name}-.`,
      );
    withSettings({}, { [name]: [] });
    settings[name] = [...(settings[name] ?? []), ...(value === undefined ? [] : [value])];
  }
  if (Object.keys(settings).length === 0)
    throw invalid(
      "No setting is named",
      "Write NAME=VALUE, or NAME- to restore the device's own value.",
    );
  withSettings({}, settings);
  return begin(
    { Settings: settings },
    words.filter((word) => !isChange(word)),
    flags,
  );
}

async function begin(change: UpgradeRequest, Nodes: string[], flags: BeginFlags): Promise<void> {
  const reply = await clientFor(flags).beginUpgrade({
    ...change,
    Nodes,
    Selector: flags.selector.join(","),
    All: flags.all,
    Canary: flags.canary,
    MaxParallel: flags.maxParallel,
    HealthyAfter: flags.healthyAfter,
    Deadline: flags.deadline,
  });
  if (flags.detach) return printOutput(flags, reply, String(reply.ID));
  printStderr(`${titleOf(reply)} has begun. It continues if you stop watching.`);
  await showUpgrade(String(reply.ID), { ...flags, watch: true });
}

export async function showUpgrade(
  id: string,
  flags: ClientFlags & { watch?: boolean },
): Promise<void> {
  const client = clientFor(flags);
  let reply = await client.upgrade(id);
  while (flags.watch && isProgressing(reply)) {
    showNodeProgress(reply.Summary, UNDER_WAY);
    await sleep(systemClock, WATCH_INTERVAL_MS);
    reply = await client.upgrade(id);
  }
  printOutput(flags, reply, ...describe(reply));
  const reached = reply.Summary.some(
    ({ State, Reason }) => State !== "Skipped" || isSkippedAsUpToDate(Reason),
  );
  if (flags.watch && !(reached && ["Running", "Completed", "Skipped"].includes(reply.State)))
    process.exitCode = 1;
}

export async function controlUpgrade(
  action: UpgradeAction,
  id: string,
  flags: ClientFlags,
): Promise<void> {
  const reply = await clientFor(flags).steerUpgrade(id, action);
  printOutput(flags, reply, ...describe(reply));
}

export async function listUpgrades(flags: ClientFlags): Promise<void> {
  printList(flags, await clientFor(flags).upgrades(), "No upgrades yet.", (upgrade) => ({
    ID: upgrade.ID,
    STATE: upgrade.State,
    CHANGE: changeOf(upgrade),
    BEGUN: formatTime(upgrade.CreatedAt),
    BY: upgrade.CreatedBy,
  }));
}

/** Nodes that are offline or blocked by an earlier upgrade don't count, because they may take weeks. */
function isProgressing({ State, Summary }: UpgradeReply): boolean {
  return (
    State === "Running" && Summary.some((group) => UNDER_WAY.includes(group.State) && !group.Reason)
  );
}

function changeOf({ Version, Settings = {} }: UpgradeView): string {
  return Version ?? formatSettings(Settings);
}

function titleOf(upgrade: UpgradeView): string {
  return `Upgrade ${upgrade.ID} (${changeOf(upgrade)})`;
}

function describe(reply: UpgradeReply): Line[] {
  const { ID, State, PausedBecause, Summary } = reply;
  const status = {
    Running: isProgressing(reply) ? "is under way" : "waits for nodes, which take it when they can",
    Paused: `is paused, because ${PausedBecause}`,
    Completed: "has ended",
    Skipped: "has ended, and changed no node",
    Failed: "has ended, and failed on some nodes",
    Aborted: "was aborted",
  }[State];
  return [
    sentence(`${titleOf(reply)} ${status}`),
    ...summaryLines(Summary),
    ...(State === "Paused"
      ? [
          `Continue with \`dunlin upgrade resume ${ID}\`, or end it with \`dunlin upgrade abort ${ID}\`.`,
        ]
      : []),
  ];
}
