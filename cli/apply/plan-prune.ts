import type { AppliedJobView } from "../../core/api/replies/index.ts";
import { invalid } from "../../core/base/errors.ts";
import { listSome, plural } from "../../core/base/messages.ts";
import { hasEnded } from "../../core/model/job.ts";
import type { DunlinClient } from "../client/client.ts";
import type { Definitions } from "./definitions.ts";
import { jobKey, type Plan, type PlanStep } from "./plan.ts";

const NAMES_SHOWN_MAX = 10;

/** Finds the set's jobs that the files no longer have. Without `prune`, they only cause a warning. */
export async function planPrune(
  client: DunlinClient,
  { setName, jobs }: Definitions,
  { prune }: { prune?: boolean },
): Promise<Pick<Plan, "steps" | "warnings">> {
  if (setName === undefined) {
    if (!prune) return { steps: [], warnings: [] };
    throw invalid(
      "--prune needs an apply set, and none of these files names one",
      "Add a file with `Type: apply-set` and `Name: NAME`, and apply it with the jobs. From then on, --prune stops those that you remove.",
    );
  }
  const members = await client.appliedJobs(setName);
  const defined = new Set(jobs.map(({ spec }) => jobKey(spec)));
  const removed = members.filter((member) => !defined.has(jobKey(member)));
  const live = removed.filter(isLive).map(({ Name }) => Name);
  const names = listSome(live, NAMES_SHOWN_MAX);
  if (!prune) {
    const warning = `The apply set ${setName} has ${plural(live.length, "job")} that these files lack, which --prune would stop: ${names}.`;
    return { steps: [], warnings: live.length > 0 ? [warning] : [] };
  }
  // Files that have none of the set's jobs are more likely the wrong files than a new fleet.
  const isWholeSet = removed.length > 0 && removed.length === members.length;
  if (isWholeSet && (live.length > 0 || jobs.length === 0))
    throw invalid(
      `--prune would remove every job of the apply set ${setName}${names && `, and stop ${names}`}`,
      "Nothing was changed. Check the path. To replace every job, apply once without --prune. To end the last ones, use `dunlin job stop`.",
    );
  return { steps: removed.map((member) => stepFor(client, setName, member)), warnings: [] };
}

function isLive({ State }: AppliedJobView): boolean {
  return State !== undefined && !hasEnded(State);
}

function stepFor(client: DunlinClient, setName: string, member: AppliedJobView): PlanStep {
  const { Name, Namespace, JobID, JobVersion } = member;
  return {
    item: {
      Kind: "job",
      Name,
      Namespace,
      Action: isLive(member) ? "prune" : "forget",
      Reason: `It is no longer in the files, and ${isLive(member) ? "will be stopped" : "has ended"}`,
      JobID,
      JobVersion: JobVersion || undefined,
      Diff: [],
      Applied: false,
    },
    group: "prune",
    apply: () => client.prune(setName, { Name, Namespace, JobVersion }).then(() => ({})),
  };
}
