import { type Command, Option } from "commander";
import { wholeNumberUpTo } from "./flag-values.ts";
import {
  clientOptions,
  command,
  jobOptions,
  limitOption,
  selectorOption,
  versionOption,
  withoutOutput,
} from "./options.ts";

const rolloutCommands = () => import("./commands/rollout.ts");
const secretCommands = () => import("./commands/secret.ts");
const watchingCommands = () => import("./commands/watching.ts");
const upkeepCommands = () => import("./commands/node-upkeep.ts");

/** The commands with which a fleet is run from day to day. */
export function addVersions(job: Command): void {
  const earlier = (flag: string, help: string): Option =>
    new Option(`${flag} <version>`, help).argParser(wholeNumberUpTo(1e9));
  command(job, "versions <job>", "List a job's versions, and what each changed", [
    ...jobOptions(),
  ]).action(async (id, flags) => (await rolloutCommands()).listVersions(id, flags));
  command(job, "diff <job>", "Show how a version differs from an earlier one", [
    earlier("--from", "the earlier one (default: the one before)"),
    versionOption(),
    ...jobOptions(),
  ]).action(async (id, flags) => (await rolloutCommands()).showDiff(id, flags));
  command(job, "revert <job>", "Bring back an earlier version, as the next one", [
    earlier("--to", "which (default: the one before, or the one that a rollout is replacing)"),
    ...jobOptions(),
  ]).action(async (id, flags) => (await rolloutCommands()).revert(id, flags));
}

export function addRollout(rollout: Command): void {
  command(rollout, "status <job>", "Show how far the latest version has come", [
    new Option(
      "-w, --watch",
      "go on until it is rolled out, or exit with 1 if it is paused, reverted or stopped",
    ),
    ...jobOptions(),
  ]).action(async (id, flags) => (await rolloutCommands()).showRollout(id, flags));
  for (const [action, description] of [
    ["pause", "Start no further wave"],
    ["resume", "Go on, and overlook the failures so far"],
    ["promote", "Go on to the next wave without waiting for the canary or this wave"],
    ["abort", "Go back to the version that was being replaced"],
  ] as const) {
    const own = action === "promote" ? [new Option("--all", "to every node at once")] : [];
    command(rollout, `${action} <job>`, description, [...own, ...jobOptions()]).action(
      async (id, flags) => (await rolloutCommands()).steer(action, id, flags),
    );
  }
}

export function addUpkeep(node: Command): void {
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
      (await import("./commands/node-labels.ts")).edit(kind, words, flags),
    );
  }
  for (const [action, description] of [
    ["cordon", "Place no new batch or service work on nodes"],
    ["uncordon", "End a cordon or a drain"],
  ] as const) {
    command(node, `${action} [nodes...]`, description, [
      selectorOption(),
      ...clientOptions(),
    ]).action(async (names, flags) => (await upkeepCommands()).setCordon(action, names, flags));
  }
  command(node, "drain <node>", "Move all work off a node", [
    new Option("--deadline <duration>", "when to stop what is left (default: 1h)"),
    new Option("-d, --detach", "don't wait until it is empty"),
    ...clientOptions(),
  ]).action(async (name, flags) => (await upkeepCommands()).drain(name, flags));
}

export function addSecrets(secret: Command): void {
  command(secret, "set <name>", "Store a secret from standard input, or change it", [
    new Option("--file <path>", "read it from this file instead"),
    ...jobOptions(),
  ])
    // Commander's own complaint would repeat them.
    .allowExcessArguments()
    .action(async (name, flags, { args }: Command) =>
      (await secretCommands()).setSecret(name, args.slice(1), flags),
    );
  command(secret, "list", "List secrets, without their values", [...jobOptions()]).action(
    async (flags) => (await secretCommands()).listSecrets(flags),
  );
  command(secret, "delete <name>", "Delete a secret", jobOptions()).action(async (name, flags) =>
    (await secretCommands()).deleteSecret(name, flags),
  );
}

export function addWatching(program: Command, job: Command): void {
  command(job, "trigger <job>", "Show what a job's trigger has done, and when it fires next", [
    ...jobOptions(),
  ]).action(async (id, flags) => (await watchingCommands()).showTrigger(id, flags));
  command(program, "events", "Follow what happens to jobs and nodes", [
    new Option("--job <job>", "only this job's, by its name or ID"),
    new Option("--job-set <name>", "only this job set's"),
    new Option("--node <name>", "only this node's, and its executions'"),
    new Option("--kind <kinds>", "job, execution or node, or several with commas"),
    new Option("--after <id>", "begin after this event, or with start at the oldest"),
    ...jobOptions(),
  ]).action(async (flags) => (await watchingCommands()).watchEvents(flags));
  command(
    program,
    "metrics",
    "Print the metrics that Prometheus would read",
    withoutOutput(clientOptions()),
  ).action(async (flags) => (await watchingCommands()).showMetrics(flags));

  const notification = program.command("notification").description("Inspect webhooks");
  command(notification, "list", "List notifications and how each stands, the newest first", [
    new Option("--job <job>", "only this job's"),
    limitOption(20),
    ...jobOptions(),
  ]).action(async (flags) => (await watchingCommands()).listNotifications(flags));
  command(notification, "key", "Print the key that signs a namespace's webhooks", [
    new Option("--fleet", "the one for the addresses in --notify"),
    new Option("--rotate", "make a new one first"),
    ...jobOptions(),
  ]).action(async (flags) => (await watchingCommands()).showSigningKey(flags));
}
