import { setImmediate } from "node:timers/promises";
import { Counter, Histogram, Registry } from "prom-client";
import { DunlinError } from "../../../core/base/errors.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import type { Vitals } from "../../../core/model/node.ts";
import { NO_TRIGGER_STATS, type TriggerStats } from "../../../core/model/trigger.ts";
import { VERSION } from "../../../core/platform/package.ts";
import type { Pace } from "../../fleet/trigger-activity.ts";
import type { PoolMember } from "../../scheduler/queries/pool-members.ts";
import { poolShares } from "../../scheduler/queries/pool-shares.ts";
import { DEFAULT_DELAYS, scalingSignals } from "../../scheduler/queries/scaling.ts";
import type { Services } from "../framework/context.ts";
import type { AddRoute } from "../framework/operation.ts";
import { mapSlices, slicesOf, textResponse } from "../framework/slices.ts";
import { readPoolMembers } from "../views/pool-members.ts";
import { type Labels, type Metric, metricsOver } from "../views/prometheus.ts";
import { triggerStatsOf, wholeSeconds } from "../views/trigger-stats.ts";
import { warningsOf } from "../views/warnings.ts";

type Text = AsyncGenerator<string>;

export function metricsRoutes(add: AddRoute, services: Services): void {
  const registry = new Registry();
  countEnds(registry, services);

  async function* scrape(): Text {
    yield await registry.metrics();
    const members = await readPoolMembers(services.writer);
    for (const part of [
      ownMetrics,
      jobMetrics,
      nodeMetrics,
      triggerMetrics,
      queueMetrics,
      scalingMetrics,
    ]) {
      await setImmediate();
      yield* part(services, members);
    }
  }

  add("GET /metrics", {
    id: "getMetrics",
    summary: "Metrics, in Prometheus's text format",
    streams: ["text/plain"],
    handle(c) {
      if (c.var.caller.namespaces.length > 0)
        throw new DunlinError(
          "Forbidden",
          "Metrics cover every namespace",
          "Use a token that is not limited to some namespaces.",
        );
      return textResponse(scrape(), registry.contentType);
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
      for (const { after: job } of plan.jobs)
        if (hasEnded(job.state))
          jobs.observe(stateLabels(job), (now().steadyMs - job.submittedSteadyMs) / 1000);
      for (const { executionId, newState, failure } of plan.events)
        if (executionId && ENDS.includes(newState))
          executions.inc({ state: newState, failure: failure?.type ?? "" });
    }
  });
}

const ENDS = ["Completed", "Failed", "Cancelled", "Declined", "Skipped"];

async function* ownMetrics({ notifier, blobs }: Services): Text {
  yield* metricsOver([VERSION], (version) => ({ version }), [
    ["build_info", "The orchestrator's version", () => 1],
  ]);
  yield* metricsOver([{}], (labels) => labels, [
    ["resident_memory_bytes", "The orchestrator's memory", () => process.memoryUsage.rss()],
    ["blob_bytes", "Modules, logs and results on the orchestrator", () => blobs.totalBytes],
    ["notifications_pending", "Webhooks that are not delivered yet", () => notifier.pendingCount],
  ]);
}

/** A metric of how many subjects have each set of labels. */
async function* countsOver<Subject>(
  subjects: readonly Subject[],
  labelsOf: (subject: Subject) => Labels,
  name: string,
  help: string,
): Text {
  const groups = new Map<string, { labels: Labels; count: number }>();
  for await (const slice of slicesOf(subjects))
    for (const labels of slice.map(labelsOf)) {
      const key = Object.values(labels).join("\n");
      groups.set(key, { labels, count: (groups.get(key)?.count ?? 0) + 1 });
    }
  yield* metricsOver([...groups.values()], ({ labels }) => labels, [
    [name, help, ({ count }) => count],
  ]);
}

async function* jobMetrics({ writer, now }: Services): Text {
  const jobs = writer.state.jobs();
  yield* countsOver(jobs, stateLabels, "jobs", "Jobs that have not ended");
  const warnings = (job: Job): number | undefined =>
    warningsOf(writer.state, job, now()).length || undefined;
  yield* metricsOver(jobs, nameLabels, [
    ["job_warnings", "Warnings, for each job that has any", warnings],
  ]);
}

async function* nodeMetrics({ writer }: Services): Text {
  const nodes = writer.state.nodes();
  yield* countsOver(nodes, ({ membership }) => ({ membership }), "nodes", "Nodes, by membership");

  const vital =
    (read: (vitals: Vitals) => number | undefined) =>
    (id: string): number | undefined => {
      const { connected, vitals } = writer.state.presence(id);
      return connected && vitals ? read(vitals) : undefined;
    };
  yield* metricsOver(
    nodes.map(({ id }) => id),
    (node) => ({ node }),
    [
      [
        "node_connected",
        "1 if connected, or else 0",
        (id) => Number(writer.state.presence(id).connected),
      ],
      [
        "node_executions",
        "Executions that hold capacity on the node",
        (id) => writer.state.usage(id).executions,
      ],
      ["node_load1", "The one-minute load average", vital(({ load }) => load)],
      [
        "node_temperature_celsius",
        "The temperature, if the node has a sensor",
        vital(({ temperatureC }) => temperatureC),
      ],
      [
        "node_traffic_bytes",
        "Traffic in the node's current month",
        vital(({ traffic }) => traffic?.bytes),
      ],
      [
        "node_budget_bytes",
        "The node's monthly traffic budget",
        vital(({ traffic }) => traffic?.budgetBytes),
      ],
    ],
  );
}

type TriggerSample = TriggerStats & Pace & { labels: Labels };

const TRIGGER_METRICS: Metric<TriggerSample>[] = [
  [
    "trigger_runs_per_second",
    "Runs between a connected node's last two reports",
    ({ runsPerSecond }) => runsPerSecond,
  ],
  [
    "trigger_oldest_message_age_seconds",
    "The age of the oldest waiting or unsent message, or 0",
    ({ oldestAgeMs }) => wholeSeconds(oldestAgeMs),
  ],
  ["trigger_runs_total", "Runs that a trigger has started", ({ runs }) => runs],
  ["trigger_failures_total", "Failed runs", ({ failed }) => failed],
  [
    "trigger_drops_total",
    "Messages and scheduled runs that were dropped",
    ({ dropped }) => dropped,
  ],
  [
    "trigger_waiting_messages",
    "Messages on disk that have not run yet",
    ({ queue }) => queue?.waiting,
  ],
  [
    "trigger_unsent_messages",
    "Output that the broker has not confirmed",
    ({ queue }) => queue?.unsent,
  ],
  [
    "trigger_failed_messages",
    "Failed messages that are kept for replay",
    ({ queue }) => queue?.failed,
  ],
  [
    "trigger_queue_bytes",
    "The size of the waiting, unsent and failed messages",
    ({ queue }) => queue?.bytes,
  ],
];

async function* triggerMetrics({ writer, triggerActivity, now }: Services): Text {
  const samples: TriggerSample[][] = [];
  for (const job of writer.state.jobs().filter(({ spec }) => spec.Trigger)) {
    const byNode = [...triggerStatsOf(writer.state, job, now().wallMs)];
    const own = await mapSlices(byNode, (slice) =>
      slice
        .filter(([, stats]) => stats !== NO_TRIGGER_STATS)
        .map(([node, stats]) => ({
          ...stats,
          ...triggerActivity.paceOf(job.id, node),
          labels: { ...nameLabels(job), node },
        })),
    );
    samples.push(own);
  }
  yield* metricsOver(samples.flat(), ({ labels }) => labels, TRIGGER_METRICS);
}

async function* queueMetrics({ writer }: Services, members: PoolMember[]): Text {
  const shares = poolShares(writer.state, members).flatMap(({ pool, queues }) =>
    queues.map((share) => ({ ...share, pool })),
  );
  yield* metricsOver(shares, ({ queue, pool }) => ({ queue: queue.name, pool }), [
    ["queue_used_share", "The share of its dominant resource", ({ usedShare }) => usedShare],
    [
      "queue_fair_share",
      "The share that its weight gives it, up to its demand",
      ({ fairShare }) => fairShare,
    ],
    ["queue_waiting_jobs", "Jobs that wait for capacity", ({ waitingJobs }) => waitingJobs],
  ]);
}

async function* scalingMetrics({ writer, now }: Services, members: PoolMember[]): Text {
  const signals = scalingSignals(writer.state, now().steadyMs, DEFAULT_DELAYS, members);
  yield* metricsOver(signals, ({ pool }) => ({ pool }), [
    ["pool_nodes_wanted", "Extra nodes that waiting work needs", ({ nodesWanted }) => nodesWanted],
  ]);
  for (const [kind, help] of [
    ["idle", "Idle time of each long-idle node"],
    ["disconnected", "Time offline of each long-disconnected node"],
  ] as const) {
    const nodes = signals.flatMap(({ pool, [kind]: all }) => all.map((each) => ({ pool, each })));
    yield* metricsOver(nodes, ({ pool, each }) => ({ pool, node: each.nodeId }), [
      [`node_${kind}_seconds`, help, ({ each }) => Math.floor(each.forMs / 1000)],
    ]);
  }
}

function stateLabels({ spec, state }: Job): Labels {
  return { namespace: spec.Namespace, type: spec.Type, state };
}

function nameLabels({ spec }: Job): Labels {
  return { namespace: spec.Namespace, job_name: spec.Name };
}
