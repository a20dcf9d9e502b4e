import { slotAfter } from "../../../core/model/cron.ts";
import { invalid } from "../../../core/model/errors.ts";
import { isPlaced } from "../../../core/model/execution.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import { isCron, isFiredCentrally, NO_TALLY, type Tally } from "../../../core/model/trigger.ts";
import type { Snapshot } from "../../scheduler/snapshot.ts";
import type { Services } from "../context.ts";
import { jobParam, ONE_JOB, PAGING, pageOf, pagingParams } from "../parameters.ts";
import type { TallyView, TriggerReply } from "../replies/index.ts";
import type { AddRoute } from "../routes.ts";

export function triggerRoutes(add: AddRoute, { records, writer, now }: Services): void {
  add("GET jobs/:id/trigger", {
    id: "getTrigger",
    summary: "What a job's trigger has done, as its nodes last told it",
    parameters: [...ONE_JOB, ...PAGING],
    reply: "TriggerReply",
    async handle(c) {
      const job = await jobParam(c, records);
      if (!job.spec.Trigger) throw invalid("The job has no Trigger", "See `dunlin job describe`.");
      const all = [...talliesOf(writer.state, job, now().wallMs)].map(tallyView);
      const sum = (field: keyof TriggerReply["Totals"]): number =>
        all.reduce((total, each) => total + each[field], 0);
      const { items, token } = pageOf(all, pagingParams(c));
      return {
        Totals: { Runs: sum("Runs"), Failed: sum("Failed"), Dropped: sum("Dropped") },
        Items: items,
        NextToken: token,
      };
    },
  });
}

/** By node. */
export function talliesOf(
  state: Snapshot,
  { id, spec, cron, state: jobState }: Job,
  wallMs: number,
): Map<string, Tally> {
  if (isFiredCentrally(spec) && isCron(spec.Trigger)) {
    const nextRunAtMs = hasEnded(jobState) ? undefined : slotAfter(spec.Trigger, wallMs);
    return new Map([["", { ...(cron?.tally ?? NO_TALLY), nextRunAtMs }]]);
  }
  const nodeIds = [...state.executionsOf(id)].filter(isPlaced).map(({ nodeId }) => nodeId);
  return new Map(
    nodeIds
      .sort()
      .map((nodeId) => [nodeId, state.presence(nodeId).vitals?.tallies?.[id] ?? NO_TALLY]),
  );
}

function tallyView([NodeID, tally]: [string, Tally]): TallyView {
  const time = (atMs: number | undefined): string | undefined =>
    atMs === undefined ? undefined : new Date(atMs).toISOString();
  return {
    NodeID,
    Runs: tally.runs,
    Failed: tally.failed,
    Dropped: tally.dropped,
    LastRun: time(tally.lastRunAtMs),
    NextRun: time(tally.nextRunAtMs),
    WaitsBecause: tally.waitsBecause,
    Failures: tally.failures.map(({ atMs, message }) => ({
      Time: new Date(atMs).toISOString(),
      Message: message,
    })),
  };
}
