import { type Command, Option } from "commander";
import { jobCommand } from "../settings/options.ts";
import { templateOptions } from "./job.ts";

const applyActions = () => import("../commands/apply.ts");

export function addApply(program: Command): void {
  jobCommand(
    program,
    "apply <paths...>",
    "Make the fleet match files and folders of jobs and queues",
    [
      new Option("--dry-run", "check everything and show the diff, and change nothing"),
      ...sharedOptions(),
    ],
  ).action(async (paths, flags) => (await applyActions()).applyFiles(paths, flags));

  jobCommand(
    program,
    "diff <paths...>",
    "Show how the fleet differs from those files; exit with 1 if it does",
    sharedOptions(),
  ).action(async (paths, flags) => (await applyActions()).diffFiles(paths, flags));
}

function sharedOptions(): Option[] {
  return [
    new Option("--prune", "also stop the jobs of the apply set that the files no longer have"),
    new Option(
      "--force",
      "also submit the jobs that were stopped or reverted since they were applied",
    ),
    new Option("--adopt", "take over the jobs that belong to another apply set"),
    ...templateOptions(),
  ];
}
