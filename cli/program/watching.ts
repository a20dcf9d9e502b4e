import { type Command, Option } from "commander";
import {
  clientOptions,
  command,
  jobOptions,
  limitOption,
  withoutOutput,
} from "../settings/options.ts";

const watchingCommands = () => import("../commands/watching.ts");

export function addWatching(program: Command): void {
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
  command(notification, "list", "List notifications and their states, the newest first", [
    new Option("--job <job>", "only this job's"),
    limitOption(20),
    ...jobOptions(),
  ]).action(async (flags) => (await watchingCommands()).listNotifications(flags));
  command(notification, "key", "Print the key that signs a namespace's webhooks", [
    new Option("--fleet", "the key for the addresses in --notify"),
    new Option("--rotate", "make a new one first"),
    ...jobOptions(),
  ]).action(async (flags) => (await watchingCommands()).showSigningKey(flags));
}
