import type { NodeOutcome } from "../../../core/api/replies/index.ts";
import { DunlinError, invalid } from "../../../core/base/errors.ts";
import { type Execution, isLive } from "../../../core/model/execution.ts";
import { hasEnded, type Job, resultPartsOf } from "../../../core/model/job.ts";
import { runTraitsOf, traitsOf } from "../../../core/model/job-kinds.ts";
import type { StepRun } from "../../../core/model/workflow.ts";
import type { RestOfJob } from "../../jobs/jobs.ts";
import { explainWaiting, slotNodesOf } from "../../scheduler/queries/explain.ts";
import type { Services } from "../framework/context.ts";
import { mapSlices, slicesOf } from "../framework/slices.ts";
import { nodeOutcomes } from "../views/node-outcomes.ts";

export async function outcomesOf(
  { records, writer, now }: Services,
  job: Job,
): Promise<NodeOutcome[]> {
  const isConnected = (nodeId: string): boolean => writer.state.presence(nodeId).connected;
  const waitingOn = (nodeIds?: string[]): Map<string, string> | undefined =>
    hasEnded(job.state) ? undefined : explainWaiting(writer.state, job.id, now(), nodeIds);
  if (!traitsOf(job.spec).isPerNode)
    return nodeOutcomes(job, await records.executionsOf(job), isConnected, waitingOn());

  // Each node's row of an ops job or a daemon is independent of the others.
  const isCurrent = writer.state.job(job.id)?.version === job.version;
  const executions = isCurrent
    ? [...writer.state.executionsOf(job.id)]
    : await records.executionsOf(job);
  const byNode = new Map<string, Execution[]>();
  const slotNodeIds = job.targets ?? (isCurrent ? slotNodesOf(writer.state, job.id, now()) : []);
  for await (const slice of slicesOf(slotNodeIds))
    for (const nodeId of slice) byNode.set(nodeId, []);
  for await (const slice of slicesOf(executions))
    for (const each of slice) byNode.set(each.nodeId, [...(byNode.get(each.nodeId) ?? []), each]);
  return mapSlices([...byNode.keys()].sort(), (nodeIds) => {
    const own = nodeIds.flatMap(
      (id) => byNode.get(id)?.sort((a, b) => a.sequence - b.sequence) ?? [],
    );
    const idle = nodeIds.filter((id) => !byNode.get(id)?.some(isLive));
    return nodeOutcomes(
      { ...job, targets: job.targets && nodeIds },
      own,
      isConnected,
      waitingOn(idle),
    );
  });
}

async function unfinishedNodes(services: Services, job: Job | undefined): Promise<string[]> {
  const outcomes = job && traitsOf(job.spec).skipsNodes ? await outcomesOf(services, job) : [];
  return outcomes.filter(({ State }) => State !== "Completed").map(({ NodeID }) => NodeID);
}

/** The part of an ended job that a rerun of its failures must run. @throws if there is none. */
export async function restOf(services: Services, job: Job): Promise<RestOfJob> {
  if (job.stepRuns) {
    const stepRuns = await restOfWorkflow(services, job, job.stepRuns);
    if (stepRuns.some(({ state }) => state === "Waiting")) return { stepRuns };
  } else {
    if (!runTraitsOf(job.spec).skipsNodes)
      throw invalid("OnlyFailed: is for ops jobs and workflows", "Rerun the whole job.");
    const targets = await unfinishedNodes(services, job);
    if (targets.length > 0) return { targets, continues: resultPartsOf(job) };
  }
  throw new DunlinError(
    "ResourceInUse",
    `The job has no ${job.stepRuns ? "step" : "node"} that failed or was skipped`,
    "Rerun the whole job.",
  );
}

/**
 * Keeps what has completed, unless it follows a step that runs again and so may read other results.
 * The nodes that a completed step skipped are tried only if nothing else is left, because a node that
 * is still offline would fail that step, and the workflow could never get past its real failure.
 */
async function restOfWorkflow(
  services: Services,
  { spec }: Job,
  runs: StepRun[],
): Promise<StepRun[]> {
  const hasCompleted = runs.every(({ state }) => state === "Completed");
  const redone = new Set<string>();
  const rest: StepRun[] = [];
  for (const run of runs) {
    const { step, values, continues = [], job } = run;
    const { DependsOn = [] } = spec.Steps?.find(({ Name }) => Name === step) ?? {};
    const isOutdated = DependsOn.some((name) => redone.has(name));
    const targets =
      isOutdated || !job ? [] : await unfinishedNodes(services, await services.records.jobAt(job));
    if (run.state === "Completed" && !isOutdated && !(hasCompleted && targets.length > 0)) {
      rest.push(run);
      continue;
    }
    redone.add(step);
    const kept = job && targets.length > 0 && { targets, continues: [...continues, job] };
    rest.push({ step, values, state: "Waiting", ...kept });
  }
  return rest;
}
