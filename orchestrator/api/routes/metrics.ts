import { Counter, Gauge, Histogram, Registry } from "prom-client";
import { DunlinError } from "../../../core/base/errors.ts";
import { hasEnded } from "../../../core/model/job.ts";
import type { Vitals } from "../../../core/model/node.ts";
import { NO_TRIGGER_STATS, type TriggerStats } from "../../../core/model/trigger.ts";
import { VERSION } from "../../../core/platform/package.ts";
import { poolShares, type QueueShare } from "../../scheduler/queries/pool-shares.ts";
import {
  DEFAULT_DELAYS,
  type ScalingSignal,
  scalingSignals,
} from "../../scheduler/queries/scaling.ts";
import type { Services } from "../framework/context.ts";
import type { AddRoute } from "../framework/operation.ts";
import { triggerStatsOf } from "../views/trigger-stats.ts";
import { warningsOf } from "../views/warnings.ts";

type Labels = Record<string, string>;
/** Samples with the same labels add up. */
type Sample = [Labels, number | undefined];

type Metric = [name: string, help: string, labelNames: string[], read: () => Sample[]];

export function metricsRoutes(add: AddRoute, services: Services): void {
  const registry = new Registry();
  countEnds(registry, services);
  for (const [name, help, labelNames, read] of [
    ...metricsOf(services),
    ...queueMetricsOf(services),
  ]) {
    new (name.endsWith("_total") ? Counter : Gauge)({
      name: `dunlin_${name}`,
      help,
      labelNames,
      registers: [registry],
      collect(this: Counter | Gauge) {
        this.reset();
        for (const [labels, value] of read()) if (value !== undefined) this.inc(labels, value);
      },
    });
  }

  add("GET /metrics", {
    id: "getMetrics",
    summary: "Metrics, in Prometheus's text format",
    streams: ["text/plain"],
    async handle(c) {
      if (c.var.caller.namespaces.length > 0)
        throw new DunlinError(
          "Forbidden",
          "Metrics cover every namespace",
          "Use a token that is not limited to some namespaces.",
        );
      return c.body(await registry.metrics(), 200, { "Content-Type": registry.contentType });
    },
  });
}

function countEnds(registry: Registry, { writer, now }: Services): void {
  const registers = [registry];
  const jobs = new Histogram({
    name: "dunlin_job_duration_seconds",
    help: "Time from a version's submission to its end",
    labelNames: ["namespace", "type", "state"],
    buckets: [0.01, 0.1, 1, 10, 60, 600, 3600, 86_400],
    registers,
  });
  const executions = new Counter({
    name: "dunlin_executions_ended_total",
    help: "Executions that have ended, by state and by the type of failure",
    labelNames: ["state", "failure"],
    registers,
  });
  writer.onCommit(({ plans }) => {
    for (const plan of plans) {
      for (const { state, spec, submittedSteadyMs } of plan.jobs.map(({ after }) => after)) {
        if (hasEnded(state))
          jobs.observe(
            { namespace: spec.Namespace, type: spec.Type, state },
            (now().steadyMs - submittedSteadyMs) / 1000,
          );
      }
      for (const { executionId, newState, failure } of plan.events)
        if (executionId && ENDS.includes(newState))
          executions.inc({ state: newState, failure: failure?.type ?? "" });
    }
  });
}

const ENDS = ["Completed", "Failed", "Cancelled", "Declined", "Skipped"];

function metricsOf({ writer, notifier, blobs, now }: Services): Metric[] {
  const byNode = (read: (nodeId: string) => number | undefined) => (): Sample[] =>
    writer.state.nodeIds().map((node) => [{ node }, read(node)]);
  const vital = (read: (vitals: Vitals) => number | undefined) =>
    byNode((nodeId) => {
      const { connected, vitals } = writer.state.presence(nodeId);
      return connected && vitals ? read(vitals) : undefined;
    });
  const byTrigger = (read: (stats: TriggerStats) => number | undefined) => (): Sample[] =>
    writer.state
      .jobs()
      .filter(({ spec }) => spec.Trigger)
      .flatMap((job) =>
        [...triggerStatsOf(writer.state, job, now().wallMs)].map(
          ([node, stats]): Sample => [
            { namespace: job.spec.Namespace, job_name: job.spec.Name, node },
            stats === NO_TRIGGER_STATS ? undefined : read(stats),
          ],
        ),
      );
  const triggerLabels = ["namespace", "job_name", "node"];
  return [
    ["build_info", "The orchestrator's version", ["version"], () => [[{ version: VERSION }, 1]]],
    [
      "resident_memory_bytes",
      "The orchestrator's memory",
      [],
      () => [[{}, process.memoryUsage().rss]],
    ],
    [
      "blob_bytes",
      "Modules, logs and results on the orchestrator",
      [],
      () => [[{}, blobs.totalBytes]],
    ],
    [
      "notifications_pending",
      "Webhooks that are not delivered yet",
      [],
      () => [[{}, notifier.pendingCount]],
    ],
    [
      "jobs",
      "Jobs that have not ended",
      ["namespace", "type", "state"],
      () =>
        writer.state
          .jobs()
          .map(({ spec, state }) => [{ namespace: spec.Namespace, type: spec.Type, state }, 1]),
    ],
    [
      "job_warnings",
      "Warnings, for each job that has any",
      ["namespace", "job_name"],
      () =>
        writer.state
          .jobs()
          .map((job) => [
            { namespace: job.spec.Namespace, job_name: job.spec.Name },
            warningsOf(writer.state, job, now()).length || undefined,
          ]),
    ],
    [
      "nodes",
      "Nodes, by membership",
      ["membership"],
      () => writer.state.nodes().map(({ membership }) => [{ membership }, 1]),
    ],
    [
      "node_connected",
      "1 if connected, or else 0",
      ["node"],
      byNode((id) => Number(writer.state.presence(id).connected)),
    ],
    [
      "node_executions",
      "Executions that hold capacity on the node",
      ["node"],
      byNode((id) => writer.state.usage(id).executions),
    ],
    ["node_load1", "The one-minute load average", ["node"], vital(({ load }) => load)],
    [
      "node_temperature_celsius",
      "The temperature, if the node has a sensor",
      ["node"],
      vital(({ temperatureC }) => temperatureC),
    ],
    [
      "node_traffic_bytes",
      "Traffic in the node's current month",
      ["node"],
      vital(({ traffic }) => traffic?.bytes),
    ],
    [
      "node_budget_bytes",
      "The node's monthly traffic budget",
      ["node"],
      vital(({ traffic }) => traffic?.budgetBytes),
    ],
    [
      "trigger_runs_total",
      "Runs that a trigger has started",
      triggerLabels,
      byTrigger(({ runs }) => runs),
    ],
    ["trigger_failures_total", "Failed runs", triggerLabels, byTrigger(({ failed }) => failed)],
    [
      "trigger_drops_total",
      "Messages and scheduled runs that were dropped",
      triggerLabels,
      byTrigger(({ dropped }) => dropped),
    ],
    [
      "trigger_waiting_messages",
      "Messages on disk that have not run yet",
      triggerLabels,
      byTrigger(({ queue }) => queue?.waiting),
    ],
    [
      "trigger_unsent_messages",
      "Output that the broker has not confirmed",
      triggerLabels,
      byTrigger(({ queue }) => queue?.unsent),
    ],
    [
      "trigger_failed_messages",
      "Failed messages that are kept for replay",
      triggerLabels,
      byTrigger(({ queue }) => queue?.failed),
    ],
    [
      "trigger_queue_bytes",
      "The size of the waiting, unsent and failed messages",
      triggerLabels,
      byTrigger(({ queue }) => queue?.bytes),
    ],
  ];
}

function queueMetricsOf({ writer, now }: Services): Metric[] {
  const pools = forOneScrape(() => poolShares(writer.state));
  const signals = forOneScrape(() => scalingSignals(writer.state, now().steadyMs, DEFAULT_DELAYS));
  const byQueue = (name: string, help: string, read: (share: QueueShare) => number): Metric => [
    `queue_${name}`,
    help,
    ["queue", "pool"],
    () =>
      pools().flatMap(({ pool, queues }) =>
        queues.map((share): Sample => [{ queue: share.queue.name, pool }, read(share)]),
      ),
  ];
  const byPool = (
    name: string,
    help: string,
    labelNames: string[],
    read: (signal: ScalingSignal) => Sample[],
  ): Metric => [
    name,
    help,
    ["pool", ...labelNames],
    () =>
      signals().flatMap((signal) =>
        read(signal).map(([labels, value]): Sample => [{ pool: signal.pool, ...labels }, value]),
      ),
  ];
  const seconds = (durations: ScalingSignal["idle"]): Sample[] =>
    durations.map(({ nodeId, forMs }) => [{ node: nodeId }, Math.floor(forMs / 1000)]);
  return [
    byQueue("used_share", "The share of its dominant resource", ({ usedShare }) => usedShare),
    byQueue(
      "fair_share",
      "The share that its weight gives it, up to its demand",
      ({ fairShare }) => fairShare,
    ),
    byQueue("waiting_jobs", "Jobs that wait for capacity", ({ waitingJobs }) => waitingJobs),
    byPool("pool_nodes_wanted", "Extra nodes that waiting work needs", [], ({ nodesWanted }) => [
      [{}, nodesWanted],
    ]),
    byPool("node_idle_seconds", "Idle time of each long-idle node", ["node"], ({ idle }) =>
      seconds(idle),
    ),
    byPool(
      "node_disconnected_seconds",
      "Time offline of each long-disconnected node",
      ["node"],
      ({ disconnected }) => seconds(disconnected),
    ),
  ];
}

/** Caches a value for one scrape, which collects all of its metrics in one tick. */
function forOneScrape<T>(read: () => T): () => T {
  let known: T | undefined;
  return () => {
    if (known === undefined) queueMicrotask(() => (known = undefined));
    known ??= read();
    return known;
  };
}
