// An older agent reports a triggered version as healthy after `HealthyAfter`, and does not report how
// its runs end. For such a node, a rollout reads the trigger's statistics instead.
import { type Execution, isLive } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import {
  FAILED_RUNS_MAX,
  healthyAfterMs,
  hungAfterMs,
  isUpToDate,
} from "../../../core/model/rollout.ts";
import { runMsMax } from "../../../core/model/task/task.ts";
import { isCron, NO_TRIGGER_STATS, type TriggerStats } from "../../../core/model/trigger.ts";
import type { Draft } from "../plan/draft.ts";

/** Statistics arrive in heartbeats, which trigger no evaluation, so the scheduler polls them. */
export const STATS_CHECK_MS = 10_000;

type Baseline = NonNullable<Execution["tallyBaseline"]>;

export function triggerStatsOn(draft: Draft, job: Job, nodeId: string): TriggerStats | undefined {
  return draft.snapshot.presence(nodeId).vitals?.tallies?.[job.id];
}

/** When the job's trigger last started a run on the node, by the orchestrator's clock. */
export function lastRunAtMs(draft: Draft, job: Job, nodeId: string): number | undefined {
  const atMs = triggerStatsOn(draft, job, nodeId)?.lastRunAtMs;
  return atMs === undefined ? undefined : atMs - skewMsOf(draft, nodeId);
}

/** Statistics span a job's versions, so the counts from before this version are subtracted. */
export function baselineOf(draft: Draft, job: Job, nodeId: string): Baseline {
  const { runs, failed } = triggerStatsOn(draft, job, nodeId) ?? NO_TRIGGER_STATS;
  const armedAtMs = draft.now.wallMs + skewMsOf(draft, nodeId) - healthyAfterMs(job.spec);
  return { armedAtMs, runs, failed };
}

/** The executions of the job's version whose health only the statistics can show. */
export function checkedByTriggerStats(draft: Draft, job: Job): Execution[] {
  if (!job.spec.Trigger) return [];
  return draft
    .executionsOf(job.id)
    .filter((each) => each.tallyBaseline && isLive(each) && isUpToDate(job, each))
    .filter((each) => each.failingBecause === undefined);
}

/** Whether one of those executions has started a run whose end the statistics do not show yet. */
export function awaitsTriggerStats(draft: Draft, job: Job): boolean {
  return checkedByTriggerStats(draft, job).some(
    ({ nodeId, awaitsRun, tallyBaseline }) =>
      awaitsRun &&
      (triggerStatsOn(draft, job, nodeId)?.lastRunAtMs ?? 0) >= (tallyBaseline?.armedAtMs ?? 0),
  );
}

/** Records the failures and first successes that the statistics show. */
export function readTriggerStats(draft: Draft, job: Job): void {
  for (const execution of checkedByTriggerStats(draft, job)) {
    const { nodeId, tallyBaseline, awaitsRun } = execution;
    const stats = triggerStatsOn(draft, job, nodeId);
    if (!stats || !tallyBaseline) continue;
    const failingBecause =
      failureIn(stats, tallyBaseline, execution) ?? hangIn(stats, tallyBaseline, job);
    const heardAtMs = draft.snapshot.presence(nodeId).vitals?.wallMs ?? 0;
    if (failingBecause !== undefined) draft.updateExecution(execution, { failingBecause });
    else if (awaitsRun && showsSuccess(stats, tallyBaseline, job, heardAtMs))
      draft.updateExecution(execution, { awaitsRun: undefined });
  }
}

/** Until a run has succeeded, one failure counts. After that, most runs must fail. */
function failureIn(
  stats: TriggerStats,
  baseline: Baseline,
  { awaitsRun }: Execution,
): string | undefined {
  const [runs, failed] = [stats.runs - baseline.runs, stats.failed - baseline.failed];
  const last = stats.failures.at(-1);
  if (failed <= 0 || !last || last.atMs < baseline.armedAtMs) return undefined;
  return awaitsRun || (failed >= FAILED_RUNS_MAX && failed > runs / 2) ? last.message : undefined;
}

/** Messages that overflow the backlog long after the last run began show that it is stuck. */
function hangIn(stats: TriggerStats, { armedAtMs }: Baseline, { spec }: Job): string | undefined {
  const { lastRunAtMs = 0, lastDropAtMs = 0 } = stats;
  const isStuck = lastRunAtMs >= armedAtMs && lastDropAtMs - lastRunAtMs > hungAfterMs(spec);
  return isStuck && !isCron(spec.Trigger) ? "A run hangs, and messages are dropped" : undefined;
}

/** The statistics count a run when it starts, so there must also be evidence that it has ended. */
function showsSuccess(
  stats: TriggerStats,
  baseline: Baseline,
  { spec }: Job,
  heardAtMs: number,
): boolean {
  const { Trigger, Tasks } = spec;
  const { runs, lastRunAtMs = 0 } = stats;
  if (!Trigger || lastRunAtMs < baseline.armedAtMs) return false;
  const replacesRuns = isCron(Trigger) && Trigger.Overlap === "Replace";
  const hasFreedConcurrency = !replacesRuns && runs - baseline.runs > Trigger.Concurrency;
  return hasFreedConcurrency || heardAtMs - lastRunAtMs > runMsMax(Tasks[0]) + STATS_CHECK_MS;
}

function skewMsOf(draft: Draft, nodeId: string): number {
  return draft.snapshot.presence(nodeId).clockSkewMs ?? 0;
}
