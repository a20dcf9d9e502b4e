import type { Execution } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { kindOf } from "../../../core/model/job-kinds.ts";
import { allTasksOf } from "../../../core/model/job-spec.ts";
import { countedRuns, slotNameOf } from "../../../core/model/slots.ts";
import { partsOfRuns } from "../../../core/model/workflow.ts";
import { sortable } from "../../../core/platform/store.ts";
import { deletesSources } from "../../retention/undownloaded-results.ts";
import type { Services } from "../framework/context.ts";

/** An execution that has published a result. */
export interface StoredResult {
  execution: Execution;
  /** When the run was due if a trigger fired it, and otherwise when it was placed. */
  atMs: number;
  /** For a workflow's result: its step, and its node or partition. */
  directory?: string;
  /** The sort key, which does not change when other results are added or removed. */
  key: string;
}

export interface ResultSelection {
  /** Selects every version of the job, and not only the given one. */
  allVersions: boolean;
  sinceMs: number;
  untilMs: number;
  /** An empty list selects all. */
  nodeIds: string[];
}

type Sources = Pick<Services, "records" | "undownloaded">;

/** Lists a job's results. A trigger's results are sorted by time, and others by partition and node. */
export async function resultsOf(
  sources: Sources,
  job: Job,
  { allVersions, sinceMs, untilMs, nodeIds }: ResultSelection,
): Promise<StoredResult[]> {
  const { records } = sources;
  const versions = await records.versions((await records.job(job.id)) ?? job);
  const isWanted = ({ version }: Job): boolean => allVersions || version === job.version;
  const isInRange = (atMs: number): boolean => atMs >= sinceMs && atMs < untilMs;
  const found = new Map<string, StoredResult>();
  const add = async (version: Job, scheduledMs?: number, step?: string): Promise<void> => {
    for (const part of partsOfRuns(version.stepRuns ?? [])) {
      const child = await records.jobAt(part);
      if (child) await add(child, scheduledMs, part.directory);
    }
    for (const execution of await publishedBy(sources, version)) {
      // A workflow's results are what its steps pass on, so a run that failed adds none.
      if (step && execution.state !== "Completed" && !deletesSources(version.spec)) continue;
      const { id, nodeId, partition, createdAtMs } = execution;
      const atMs = scheduledMs ?? execution.slotMs ?? createdAtMs;
      if (!isInRange(atMs) || (nodeIds.length > 0 && !nodeIds.includes(nodeId))) continue;
      const time = sortable(job.spec.Trigger ? atMs : 0);
      // A space sorts before every character of a name.
      const key = [time, ...(step ? [step] : []), sortable(partition), nodeId, id].join(" ");
      const directory = step && `${step}/${slotNameOf(version.spec, execution)}`;
      found.set(id, { execution: { ...execution, output: undefined }, atMs, key, directory });
    }
  };

  for (const version of versions.filter(isWanted)) await add(version);
  const firesJobs = versions.some(({ spec }) => kindOf(spec) === "cron");
  for (const run of firesJobs ? await records.childrenOf(job) : []) {
    const scheduledMs =
      Date.parse(allTasksOf(run.spec)[0]?.Env.TRIGGER_TIME ?? "") || run.createdAtMs;
    const parent = versions.findLast((each) => each.submittedSequence < run.createdSequence);
    if (!isInRange(scheduledMs) || !(parent ? isWanted(parent) : allVersions)) continue;
    for (const version of await records.versions(run)) await add(version, scheduledMs);
  }
  return [...found.values()].sort((a, b) => (a.key < b.key ? -1 : 1));
}

async function publishedBy({ records, undownloaded }: Sources, job: Job): Promise<Execution[]> {
  const all = await undownloaded.withResults(await records.executionsOf(job));
  // An attempt that does not count may still hold the only copy of the files that it deleted.
  const needsAll = job.spec.Trigger || deletesSources(job.spec);
  return (needsAll ? all : countedRuns(job.spec, all)).filter(({ published }) => published);
}
