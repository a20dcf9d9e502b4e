import { type Command, Option } from "commander";
import { LOG_EXCERPT } from "../../core/protocol/messages.ts";
import { wholeNumberUpTo } from "../settings/flag-values.ts";
import {
  apiCommand,
  command,
  jobCommand,
  listOptions,
  selectorOption,
} from "../settings/options.ts";
import { addNodeFiles } from "./tunnels.ts";
import { addNodeUpgrades } from "./upgrades.ts";

const nodeActions = () => import("../commands/node.ts");
const debuggingActions = () => import("../commands/node-debugging.ts");

export function addNode(program: Command): void {
  const node = command(program, "node", "Inspect and manage the fleet");
  addMembership(node);
  addScheduling(node);
  addNodeUpgrades(node);
  addDiagnosis(node);
  addNodeFiles(node);
}

function addMembership(node: Command): void {
  apiCommand(node, "list", "List nodes", listOptions(0)).action(async (flags) =>
    (await nodeActions()).listNodes(flags),
  );
  apiCommand(node, "describe <node>", "Show a node's hardware, capacity and labels").action(
    async (name, flags) => (await nodeActions()).describeNode(name, flags),
  );
  for (const [action, description] of [
    ["approve", "Let nodes take part"],
    ["reject", "Keep nodes out, until they are approved"],
    ["forget", "Remove nodes that are gone. One that connects again is pending"],
    ["revoke", "Cut nodes off at once and for good, such as stolen ones"],
  ] as const) {
    const selects = action === "approve" || action === "reject";
    const usage = `${action} ${selects ? "[nodes...]" : "<nodes...>"}`;
    apiCommand(node, usage, description, selects ? [selectorOption()] : []).action(
      async (names, flags) => (await nodeActions()).changeNodes(action, names, flags),
    );
  }
  apiCommand(
    node,
    "replace <old> <new>",
    "Give a node's name and place to another, and revoke the old one",
  ).action(async (old, successor, flags) =>
    (await nodeActions()).replaceNode(old, successor, flags),
  );
}

function addScheduling(node: Command): void {
  for (const [kind, description] of [
    ["label", "Set labels with KEY=VALUE, and remove them with KEY-"],
    ["taint", "Keep off the jobs that don't tolerate KEY[=VALUE][:EFFECT]; remove with KEY-"],
  ] as const) {
    const sheet = new Option(
      "--csv <file>",
      "a column headed node or serial, and one for each label",
    ).conflicts("selector");
    apiCommand(node, `${kind} [node-and-changes...]`, description, [
      selectorOption(),
      ...(kind === "label" ? [sheet] : []),
    ]).action(async (words, flags) =>
      (await import("../commands/node-labels.ts")).edit(kind, words, flags),
    );
  }
  for (const [action, description] of [
    ["cordon", "Place no new batch or service work on nodes"],
    ["uncordon", "End a cordon or a drain"],
  ] as const) {
    apiCommand(node, `${action} [nodes...]`, description, [selectorOption()]).action(
      async (names, flags) => (await nodeActions()).setCordon(action, names, flags),
    );
  }
  apiCommand(node, "drain <node>", "Move all work off a node", [
    new Option("--deadline <duration>", "when to stop what is left (default: 1h)"),
    new Option("-d, --detach", "don't wait until it is empty"),
  ]).action(async (name, flags) => (await nodeActions()).drain(name, flags));
}

function addDiagnosis(node: Command): void {
  apiCommand(node, "logs <node>", "Print the end of an agent's own log", [
    new Option("-n, --lines <n>", "how many")
      .argParser(wholeNumberUpTo(LOG_EXCERPT.linesMax))
      .default(100),
    new Option("-f, --follow", "keep printing new lines"),
  ]).action(async (name, flags) => (await debuggingActions()).showNodeLogs(name, flags));
  apiCommand(node, "doctor <node>", "Have an agent check its device").action(async (name, flags) =>
    (await debuggingActions()).checkNode(name, flags),
  );
  apiCommand(
    node,
    "vitals <node>",
    "Show a node's load and temperature over the last hours",
  ).action(async (name, flags) => (await debuggingActions()).showVitals(name, flags));
  jobCommand(node, "executions <node>", "List what a node runs, and what it has lately run").action(
    async (name, flags) => (await debuggingActions()).listNodeExecutions(name, flags),
  );
}
