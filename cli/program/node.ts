import { type Command, Option } from "commander";
import { LOG_EXCERPT } from "../../core/protocol/messages.ts";
import { wholeNumberUpTo } from "../settings/flag-values.ts";
import {
  clientOptions,
  command,
  jobOptions,
  listOptions,
  selectorOption,
} from "../settings/options.ts";
import { addNodeUpgrades } from "./upgrades.ts";

const nodeCommands = () => import("../commands/node.ts");
const cordonCommands = () => import("../commands/node-cordon.ts");
const debuggingCommands = () => import("../commands/node-debugging.ts");

export function addNode(node: Command): void {
  addMembership(node);
  addScheduling(node);
  addNodeUpgrades(node);
  addDiagnosis(node);
}

function addMembership(node: Command): void {
  command(node, "list", "List nodes", [...listOptions(0), ...clientOptions()]).action(
    async (flags) => (await nodeCommands()).listNodes(flags),
  );
  command(node, "describe <node>", "Show a node's hardware, capacity and labels", [
    ...clientOptions(),
  ]).action(async (name, flags) => (await nodeCommands()).describeNode(name, flags));
  for (const [action, description] of [
    ["approve", "Let nodes take part"],
    ["reject", "Keep nodes out, until they are approved"],
    ["forget", "Remove nodes that are gone. One that connects again is pending"],
    ["revoke", "Cut nodes off at once and for good, such as stolen ones"],
  ] as const) {
    const selects = action === "approve" || action === "reject";
    const options = [...(selects ? [selectorOption()] : []), ...clientOptions()];
    command(
      node,
      `${action} ${selects ? "[nodes...]" : "<nodes...>"}`,
      description,
      options,
    ).action(async (names, flags) => (await nodeCommands()).changeNodes(action, names, flags));
  }
  command(
    node,
    "replace <old> <new>",
    "Give a node's name and place to another, and revoke the old one",
    clientOptions(),
  ).action(async (old, successor, flags) =>
    (await nodeCommands()).replaceNode(old, successor, flags),
  );
}

function addScheduling(node: Command): void {
  for (const [kind, description] of [
    ["label", "Set labels with KEY=VALUE, and remove them with KEY-"],
    ["taint", "Keep off the jobs that don't tolerate KEY or KEY=VALUE; remove with KEY-"],
  ] as const) {
    const sheet = new Option(
      "--csv <file>",
      "a column headed node or serial, and one for each label",
    ).conflicts("selector");
    command(node, `${kind} [node-and-changes...]`, description, [
      selectorOption(),
      ...(kind === "label" ? [sheet] : []),
      ...clientOptions(),
    ]).action(async (words, flags) =>
      (await import("../commands/node-labels.ts")).edit(kind, words, flags),
    );
  }
  for (const [action, description] of [
    ["cordon", "Place no new batch or service work on nodes"],
    ["uncordon", "End a cordon or a drain"],
  ] as const) {
    command(node, `${action} [nodes...]`, description, [
      selectorOption(),
      ...clientOptions(),
    ]).action(async (names, flags) => (await cordonCommands()).setCordon(action, names, flags));
  }
  command(node, "drain <node>", "Move all work off a node", [
    new Option("--deadline <duration>", "when to stop what is left (default: 1h)"),
    new Option("-d, --detach", "don't wait until it is empty"),
    ...clientOptions(),
  ]).action(async (name, flags) => (await cordonCommands()).drain(name, flags));
}

function addDiagnosis(node: Command): void {
  command(node, "logs <node>", "Print the end of an agent's own log", [
    new Option("-n, --lines <n>", "how many")
      .argParser(wholeNumberUpTo(LOG_EXCERPT.linesMax))
      .default(100),
    new Option("-f, --follow", "keep printing new lines"),
    ...clientOptions(),
  ]).action(async (name, flags) => (await debuggingCommands()).showNodeLogs(name, flags));
  command(node, "doctor <node>", "Have an agent check its device", clientOptions()).action(
    async (name, flags) => (await debuggingCommands()).checkNode(name, flags),
  );
  command(
    node,
    "vitals <node>",
    "Show a node's load and temperature over the last hours",
    clientOptions(),
  ).action(async (name, flags) => (await import("../commands/status.ts")).showVitals(name, flags));
  command(
    node,
    "executions <node>",
    "List what a node runs, and what it has lately run",
    jobOptions(),
  ).action(async (name, flags) =>
    (await import("../commands/status.ts")).listNodeExecutions(name, flags),
  );
}
