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
/** How long a trigger's failure or drop is worth a warning, unless it has not run since. */
const RECENT_MS = 3_600_000;
const WARNINGS_MAX = 10;

const DROPPED_RUNS = "The trigger fires faster than its runs end, and some were dropped";
const DROPPED_MESSAGES =
  "Some messages were dropped, since they were too large or the queue was full";
const KEEPS_FAILED = "Messages have failed, and are kept. `dunlin job failed` shows them";
const SESSION_LOST =
  "The site's broker has forgotten the job's session, with any messages in it. Turn on the broker's persistence";

type Trouble = [nodeId: string, text: string];

/** Trouble that is not yet failure. It is worked out from what is live, so it goes when its cause does. */
export function warningsOf(state: Snapshot, job: Job, now: Moment): string[] {
  if (state.job(job.id)?.version !== job.version) return [];
  const executions = [...state.executionsOf(job.id)];
  const troubles: Trouble[] = [
    ...(isLongRunning(job.spec) ? crashLoops(job, executions, now) : []),
    ...executions
      .filter((each) => each.warning && isPlaced(each))
      .map(({ nodeId, warning = "" }): Trouble => [nodeId, warning]),
    ...executions
      .filter((each) => each.fileWarnings && isPlaced(each))
      .map(({ nodeId, fileWarnings = "" }): Trouble => [nodeId, fileWarnings]),
    ...(job.spec.Trigger ? [...triggerStatsOf(state, job, now.wallMs)] : []).flatMap(
      ([nodeId, tally]) => troublesOf(tally, job, now).map((text): Trouble => [nodeId, text]),
    ),
  ];
  const warnings = [...groupBy(troubles, ([, text]) => text)].map(([text, alike]) => {
    const nodeIds = alike.map(([nodeId]) => nodeId).filter(Boolean);
    return nodeIds.length > 0 ? `On ${listSome(nodeIds.sort(), 3)}: ${text}` : text;
  });
  const more = warnings.splice(WARNINGS_MAX).length;
  return more > 0 ? [...warnings, `And ${plural(more, "more warning")}`] : warnings;
}

function crashLoops(job: Job, executions: Execution[], { steadyMs }: Moment): Trouble[] {
  // On a large fleet, few shares have anything to tell.
  const troubled = new Set(
    executions.filter((each) => !isLive(each)).map((each) => slotOf(job.spec, each)),
  );
  const runs = executions
    .filter((each) => troubled.has(slotOf(job.spec, each)))
    .filter(
      (each) =>
        isUpToDate(job, each) &&
        (isPlaced(each) || each.state === "Failed" || each.state === "Completed"),
    )
    .sort((a, b) => a.sequence - b.sequence);
  const slots = groupBy(runs, (each) => slotOf(job.spec, each));
  return [...slots.values()].flatMap((tries): Trouble[] => {
    const wasStable = (each: Execution): boolean =>
      (isLive(each) ? steadyMs : each.changedSteadyMs) - each.createdSteadyMs >= STABLE_RUN_MS;
    const crashes = tries.slice(tries.findLastIndex(wasStable) + 1).filter((each) => !isLive(each));
    const last = crashes.at(-1);
    return last && crashes.length >= CRASHES_FOR_A_LOOP
      ? [
          [
            last.nodeId,
            `It keeps ending soon after it starts: ${last.failure?.message ?? "it exits with 0"}`,
          ],
        ]
      : [];
  });
}

function troublesOf(
  {
    waitsBecause,
    failures,
    lastDropAtMs,
    lastRunAtMs = 0,
    lastSessionLossAtMs,
    queue,
  }: TriggerStats,
  { spec, revert, submittedSteadyMs }: Job,
  { wallMs, steadyMs }: Moment,
): string[] {
  // What came before a revert was the trouble of the version that is gone.
  const revertedAtMs = revert ? wallMs - (steadyMs - submittedSteadyMs) : 0;
  const sinceMs = Math.max(revertedAtMs, Math.min(wallMs - RECENT_MS, lastRunAtMs));
  const isRecent = (atMs: number | undefined): boolean => atMs !== undefined && atMs >= sinceMs;
  const last = failures.at(-1);
  return [
    ...(waitsBecause ? [`The trigger waits, since ${waitsBecause}`] : []),
    ...(last && isRecent(last.atMs) ? [`A run of the trigger failed: ${last.message}`] : []),
    ...(isRecent(lastDropAtMs)
      ? [queue && !isCron(spec.Trigger) ? DROPPED_MESSAGES : DROPPED_RUNS]
      : []),
    ...(queue?.failed ? [KEEPS_FAILED] : []),
    ...(lastSessionLossAtMs !== undefined && lastSessionLossAtMs >= wallMs - RECENT_MS
      ? [SESSION_LOST]
      : []),
  ];
}
