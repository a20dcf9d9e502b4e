import { type Command, Option } from "commander";
import { wholeNumberUpTo } from "../settings/flag-values.ts";
import { jobCommand, versionOption } from "../settings/options.ts";

const rolloutActions = () => import("../commands/rollout.ts");
export function addVersions(job: Command): void {
  const earlier = (flag: string, help: string): Option =>
    new Option(`${flag} <version>`, help).argParser(wholeNumberUpTo(1e9));
  jobCommand(job, "versions <job>", "List a job's versions, and what each changed").action(
    async (id, flags) => (await rolloutActions()).listVersions(id, flags),
  );
  jobCommand(job, "diff <job>", "Show how a version differs from an earlier one", [
    earlier("--from", "the earlier one (default: the one before)"),
    versionOption(),
  ]).action(async (id, flags) => (await rolloutActions()).showDiff(id, flags));
  jobCommand(job, "revert <job>", "Bring back an earlier version, as the next one", [
    earlier("--to", "which (default: the one before, or the one that a rollout is replacing)"),
  ]).action(async (id, flags) => (await rolloutActions()).revert(id, flags));
}

export function addRollout(rollout: Command): void {
  const status =
    "Show how far the latest version has come; exit with 1 if it is paused, reverted or stopped";
  jobCommand(rollout, "status <job>", status, [
    new Option("-w, --watch", "keep watching until it is rolled out and no longer monitored"),
  ]).action(async (id, flags) => (await rolloutActions()).showRollout(id, flags));
  for (const [action, description] of [
    ["pause", "Start no further wave"],
    ["resume", "Continue, and ignore the failures so far"],
    ["promote", "Continue without waiting for the canary, this wave or the monitoring"],
    ["abort", "Go back to the version that was being replaced"],
  ] as const) {
    const own = action === "promote" ? [new Option("--all", "to every node at once")] : [];
    jobCommand(rollout, `${action} <job>`, description, own).action(async (id, flags) =>
      (await rolloutActions()).steer(action, id, flags),
    );
  }
}
