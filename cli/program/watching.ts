import { type Command, Option } from "commander";
import {
  apiCommand,
  clientOptions,
  command,
  jobCommand,
  limitOption,
  repeatable,
  withoutOutput,
} from "../settings/options.ts";

const watchingActions = () => import("../commands/watching.ts");

export function addWatching(program: Command): void {
  jobCommand(program, "events", "Follow what happens to jobs and nodes", [
    new Option("--job <job>", "only this job's, by its name or ID"),
    new Option("--job-set <name>", "only this job set's"),
    new Option("--node <name>", "only this node's, and its executions'"),
    new Option("--kind <kinds>", "job, execution or node, or several with commas"),
    new Option("--after <id>", "begin after this event, or with start at the oldest"),
  ]).action(async (flags) => (await watchingActions()).watchEvents(flags));
  command(
    program,
    "metrics",
    "Print the metrics that Prometheus would read",
    withoutOutput(clientOptions()),
  ).action(async (flags) => (await watchingActions()).showMetrics(flags));

  const notification = program.command("notification").description("Inspect webhooks");
  jobCommand(notification, "list", "List notifications and their states, the newest first", [
    new Option("--job <job>", "only this job's"),
    limitOption(20),
  ]).action(async (flags) => (await watchingActions()).listNotifications(flags));
  jobCommand(notification, "key", "Print the key that signs a namespace's webhooks", [
    new Option("--fleet", "the key for the addresses in --notify"),
    new Option("--rotate", "make a new one first"),
  ]).action(async (flags) => (await watchingActions()).showSigningKey(flags));
}

export function addStatus(program: Command): void {
  apiCommand(program, "fleet", "Show a short line for every node", [
    repeatable(new Option("-l, --labels <selector>", "only those whose labels match")),
    new Option("--search <text>", "a part of the name, or of a label's value"),
  ]).action(async (flags) => (await watchingActions()).showFleet(flags));
  for (const [name, description, show] of [
    ["whoami", "Show your name, role and namespaces", "showCaller"],
    ["version", "Show this command's version and the orchestrator's", "showVersions"],
    ["status", "Show whether the orchestrator can take jobs", "showReadiness"],
    ["openapi", "Print the API's OpenAPI document", "showOpenApi"],
  ] as const)
    apiCommand(program, name, description).action(async (flags) =>
      (await watchingActions())[show](flags),
    );
}
