import { type Command, Option } from "commander";
import { checkNotEmpty } from "../settings/flag-values.ts";
import { apiCommand, jobCommand, repeatable } from "../settings/options.ts";
import { checkLimit } from "../settings/resource-flags.ts";

const queueActions = () => import("../commands/queue.ts");
const jobSetActions = () => import("../commands/job-set.ts");

/** The commands with which teams share a fleet. */
export function addSharing(program: Command): void {
  addJobSets(program.command("job-set").description("Follow or stop the jobs of a set as one"));
  addQueues(program.command("queue").description("Share the fleet between teams"));
  apiCommand(program, "scaling", "Show how many nodes each pool lacks, and which it could spare", [
    new Option("--idle-for <duration>", "how long a node must have been idle (default: 20m)"),
    new Option(
      "--disconnected-for <duration>",
      "how long a node must have been disconnected (default: 10m)",
    ),
  ]).action(async (flags) => (await queueActions()).showScaling(flags));
}

function addQueues(queue: Command): void {
  apiCommand(queue, "list", "List queues, with their use of each pool").action(async (flags) =>
    (await queueActions()).listQueues(flags),
  );
  jobCommand(queue, "describe <queue>", "Show a queue, and its waiting jobs in order").action(
    async (name, flags) => (await queueActions()).describeQueue(name, flags),
  );
  apiCommand(queue, "set <queue>", "Create a queue, or change its settings", [
    new Option(
      "--weight <n>",
      "its fair share is in proportion to this (default for a new queue: 1)",
    ).argParser(checkNotEmpty),
    repeatable(
      new Option(
        "--quota <resource=amount>",
        "cap its cpu, memory, disk, gpu or a custom resource; cpu=none lifts one cap, and none all",
      ),
      checkLimit,
    ),
    repeatable(new Option("--admit <namespace>", "take jobs only of the namespaces given")),
    new Option("--admit-all", "take jobs of every namespace").conflicts("admit"),
  ]).action(async (name, flags) => (await queueActions()).setQueue(name, flags));
  apiCommand(queue, "delete <queue>", "Delete a queue that has no jobs").action(
    async (name, flags) => (await queueActions()).deleteQueue(name, flags),
  );
}

function addJobSets(jobSet: Command): void {
  jobCommand(
    jobSet,
    "watch <job-set>",
    "Follow a set until all of its jobs have ended; exit with 1 unless all completed",
  ).action(async (name, flags) => (await jobSetActions()).watchJobSet(name, flags));
  jobCommand(jobSet, "stop <job-set>", "Stop the jobs of a set, in one step", [
    repeatable(
      new Option("--state <state>", "only those that are Pending, Queued or Running"),
      checkNotEmpty,
    ),
    new Option("--reason <text>", "shown in the jobs' history"),
  ]).action(async (name, flags) => (await jobSetActions()).stopJobSet(name, flags));
}
