import { type Command, Option } from "commander";
import { wholeNumberUpTo } from "../settings/flag-values.ts";
import { command, jobOptions, versionOption } from "../settings/options.ts";

const rolloutCommands = () => import("../commands/rollout.ts");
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
  const status =
    "Show how far the latest version has come; exit with 1 if it is paused, reverted or stopped";
  command(rollout, "status <job>", status, [
    new Option("-w, --watch", "keep watching until it is rolled out and no longer monitored"),
    ...jobOptions(),
  ]).action(async (id, flags) => (await rolloutCommands()).showRollout(id, flags));
  for (const [action, description] of [
    ["pause", "Start no further wave"],
    ["resume", "Continue, and ignore the failures so far"],
    ["promote", "Continue without waiting for the canary, this wave or the monitoring"],
    ["abort", "Go back to the version that was being replaced"],
  ] as const) {
    const own = action === "promote" ? [new Option("--all", "to every node at once")] : [];
    command(rollout, `${action} <job>`, description, [...own, ...jobOptions()]).action(
      async (id, flags) => (await rolloutCommands()).steer(action, id, flags),
    );
  }
}
