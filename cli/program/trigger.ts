import { type Command, Option } from "commander";
import { command, jobOptions, limitOption } from "../settings/options.ts";

const commands = () => import("../commands/trigger.ts");

export function addTrigger(job: Command): void {
  const nodeOption = (): Option => new Option("--node <name>", "only on this node");
  command(job, "trigger <job>", "Show what a job's trigger has done, and when it fires next", [
    ...jobOptions(),
  ]).action(async (id, flags) => (await commands()).showTrigger(id, flags));

  command(job, "failed <job>", "List the messages that a trigger's runs failed on", [
    nodeOption(),
    limitOption(100),
    ...jobOptions(),
  ]).action(async (id, flags) => (await commands()).listFailed(id, flags));

  command(job, "replay <job>", "Run a trigger's failed messages again", [
    nodeOption(),
    ...jobOptions(),
  ]).action(async (id, flags) => (await commands()).changeFailed("replay", id, flags));

  command(job, "discard-failed <job>", "Delete a trigger's failed messages", [
    nodeOption(),
    ...jobOptions(),
  ]).action(async (id, flags) => (await commands()).changeFailed("discard", id, flags));
}
