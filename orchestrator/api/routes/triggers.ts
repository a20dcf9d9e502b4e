import type { TallyView, TriggerReply } from "../../../core/api/replies/index.ts";
import { invalid } from "../../../core/base/errors.ts";
import type { TriggerStats } from "../../../core/model/trigger.ts";
import type { Services } from "../framework/context.ts";
import { jobParam, ONE_JOB } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { listing, PAGING } from "../framework/paging.ts";
import { flagParameter } from "../framework/parameters.ts";
import { isoTime } from "../views/iso-time.ts";
import { triggerStatsOf } from "../views/trigger-stats.ts";
import { failedMessageRoutes } from "./failed-messages.ts";

const WORST_FIRST = flagParameter("worst_first", "Orders the nodes by failed and dropped runs");

export function triggerRoutes(add: AddRoute, services: Services): void {
  const { records, writer, disconnections, now } = services;
  failedMessageRoutes(add, services);
  add("GET jobs/:id/trigger", {
    id: "getTrigger",
    summary: "What a job's trigger has done, as its nodes last reported",
    parameters: [...ONE_JOB, WORST_FIRST, ...PAGING],
    reply: "TriggerReply",
    async handle(c) {
      const job = await jobParam(c, records);
      if (!job.spec.Trigger) throw invalid("The job has no Trigger", "See `dunlin job describe`.");
      const all = [...triggerStatsOf(writer.state, job, now().wallMs, disconnections)].map(
        triggerStatsView,
      );
      if (WORST_FIRST.of(c)) all.sort((a, b) => b.Failed + b.Dropped - a.Failed - a.Dropped);
      const sum = (field: keyof TriggerReply["Totals"]): number =>
        all.reduce((total, each) => total + each[field], 0);
      return {
        Totals: { Runs: sum("Runs"), Failed: sum("Failed"), Dropped: sum("Dropped") },
        ...listing(c, all),
      };
    },
  });
}

function triggerStatsView([NodeID, stats]: [string, TriggerStats]): TallyView {
  const { queue } = stats;
  return {
    NodeID,
    Runs: stats.runs,
    Failed: stats.failed,
    Dropped: stats.dropped,
    LastRun: isoTime(stats.lastRunAtMs),
    NextRun: isoTime(stats.nextRunAtMs),
    WaitsBecause: stats.waitsBecause,
    Queue: queue && {
      Waiting: queue.waiting,
      Unsent: queue.unsent,
      Failed: queue.failed,
      Bytes: queue.bytes,
    },
    Failures: stats.failures.map(({ atMs, message }) => ({
      Time: new Date(atMs).toISOString(),
      Message: message,
    })),
  };
}
