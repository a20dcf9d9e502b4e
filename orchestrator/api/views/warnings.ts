import { groupBy } from "../../../core/base/group-by.ts";
import { listSome, plural } from "../../../core/base/messages.ts";
import { type Execution, isLive, isPlaced } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { isLongRunning } from "../../../core/model/job-spec.ts";
import { STABLE_RUN_MS } from "../../../core/model/restart.ts";
import { isUpToDate } from "../../../core/model/rollout.ts";
import { slotOf } from "../../../core/model/slots.ts";
import { isCron, type TriggerStats } from "../../../core/model/trigger.ts";
import type { Moment } from "../../scheduler/plan/evaluation.ts";
import type { Snapshot } from "../../scheduler/plan/snapshot.ts";
import { triggerStatsOf } from "./trigger-stats.ts";

const CRASHES_FOR_A_LOOP = 3;
/** How long a trigger's failure or drop causes a warning. The warning lasts longer if no run follows. */
const RECENT_MS = 3_600_000;
const WARNINGS_MAX = 10;

const DROPPED_RUNS = "The trigger fires faster than its runs end, and some were dropped";
const DROPPED_MESSAGES =
  "Some messages were dropped, since they were too large or the queue was full";
const KEEPS_FAILED = "Messages have failed, and are kept. `dunlin job failed` shows them";
const SESSION_LOST =
  "The site's broker has forgotten the job's session, with any messages in it. Turn on the broker's persistence";

type Warning = [nodeId: string, text: string];

/** A job's warnings. They are derived from the current state, so each disappears with its cause. */
export function warningsOf(state: Snapshot, job: Job, now: Moment): string[] {
  if (state.job(job.id)?.version !== job.version) return [];
  const executions = [...state.executionsOf(job.id)];
  const found: Warning[] = [
    ...(isLongRunning(job.spec) ? crashLoops(job, executions, now) : []),
    ...executions
      .filter((each) => each.warning && isPlaced(each))
      .map(({ nodeId, warning = "" }): Warning => [nodeId, warning]),
    ...executions
      .filter((each) => each.filesLeft && isPlaced(each))
      .map(({ nodeId, filesLeft = "" }): Warning => [nodeId, filesLeft]),
    ...(job.spec.Trigger ? [...triggerStatsOf(state, job, now.wallMs)] : []).flatMap(
      ([nodeId, stats]) => triggerWarnings(stats, job, now).map((text): Warning => [nodeId, text]),
    ),
  ];
  const warnings = [...groupBy(found, ([, text]) => text)].map(([text, alike]) => {
    const nodeIds = alike.map(([nodeId]) => nodeId).filter(Boolean);
    return nodeIds.length > 0 ? `On ${listSome(nodeIds.sort(), 3)}: ${text}` : text;
  });
  const more = warnings.splice(WARNINGS_MAX).length;
  return more > 0 ? [...warnings, `And ${plural(more, "more warning")}`] : warnings;
}

function crashLoops(job: Job, executions: Execution[], { steadyMs }: Moment): Warning[] {
  // Only slots with an ended execution are examined, because a large fleet has few of them.
  const endedSlots = new Set(
    executions.filter((each) => !isLive(each)).map((each) => slotOf(job.spec, each)),
  );
  if (endedSlots.size === 0) return [];
  const runs = executions
    .filter((each) => endedSlots.has(slotOf(job.spec, each)))
    .filter(
      (each) =>
        isUpToDate(job, each) &&
        (isPlaced(each) || each.state === "Failed" || each.state === "Completed"),
    )
    .sort((a, b) => a.sequence - b.sequence);
  const slots = groupBy(runs, (each) => slotOf(job.spec, each));
  return [...slots.values()].flatMap((attempts): Warning[] => {
    const wasStable = (each: Execution): boolean =>
      (isLive(each) ? steadyMs : each.changedSteadyMs) - each.createdSteadyMs >= STABLE_RUN_MS;
    const crashes = attempts
      .slice(attempts.findLastIndex(wasStable) + 1)
      .filter((each) => !isLive(each));
    const last = crashes.at(-1);
    if (!last || crashes.length < CRASHES_FOR_A_LOOP) return [];
    const cause = last.failure?.message ?? "it exits with 0";
    return [[last.nodeId, `It keeps ending soon after it starts: ${cause}`]];
  });
}

function triggerWarnings(stats: TriggerStats, job: Job, { wallMs, steadyMs }: Moment): string[] {
  const { waitsBecause, failures, lastDropAtMs, lastRunAtMs = 0, queue } = stats;
  // Problems from before a revert belong to the reverted version.
  const revertedAtMs = job.revert ? wallMs - (steadyMs - job.submittedSteadyMs) : 0;
  const sinceMs = Math.max(revertedAtMs, Math.min(wallMs - RECENT_MS, lastRunAtMs));
  const isRecent = (atMs: number | undefined): boolean => atMs !== undefined && atMs >= sinceMs;
  const last = failures.at(-1);
  const isSessionLost = (stats.lastSessionLossAtMs ?? -Infinity) >= wallMs - RECENT_MS;
  const dropped = queue && !isCron(job.spec.Trigger) ? DROPPED_MESSAGES : DROPPED_RUNS;
  return [
    ...(waitsBecause ? [`The trigger waits, since ${waitsBecause}`] : []),
    ...(last && isRecent(last.atMs) ? [`A run of the trigger failed: ${last.message}`] : []),
    ...(isRecent(lastDropAtMs) ? [dropped] : []),
    ...(queue?.failed ? [KEEPS_FAILED] : []),
    ...(isSessionLost ? [SESSION_LOST] : []),
  ];
}
