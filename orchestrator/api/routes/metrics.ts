import { Counter, Gauge, Histogram, Registry } from "prom-client";
import { DunlinError } from "../../../core/base/errors.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import type { Vitals } from "../../../core/model/node.ts";
import { NO_TRIGGER_STATS, type TriggerStats } from "../../../core/model/trigger.ts";
import { VERSION } from "../../../core/platform/package.ts";
import type { Pace } from "../../fleet/trigger-activity.ts";
import { poolShares, type QueueShare } from "../../scheduler/queries/pool-shares.ts";
import { DEFAULT_DELAYS, scalingSignals } from "../../scheduler/queries/scaling.ts";
import type { Services } from "../framework/context.ts";
import type { AddRoute } from "../framework/operation.ts";
import { triggerStatsOf, wholeSeconds } from "../views/trigger-stats.ts";
import { warningsOf } from "../views/warnings.ts";

type Labels = Record<string, string>;
type Labelled<Subject> = [Labels, Subject];
/** Defines a metric with one sample for each subject. Samples with the same labels add up. */
type Define<Subject> = (name: string, help: string, read: Read<Subject>) => void;
type Read<Subject> = (subject: Subject) => number | undefined;

export function metricsRoutes(add: AddRoute, services: Services): void {
  const registry = new Registry();
  countEnds(registry, services);
  addOwnMetrics(registry, services);
  addJobMetrics(registry, services);
  addNodeMetrics(registry, services);
  addTriggerMetrics(registry, services);
  addQueueMetrics(registry, services);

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

/** Returns a function that defines metrics over these subjects, which are listed at each scrape. */
function metricsOver<Subject>(
  registry: Registry,
  labelNames: string[],
  list: () => Labelled<Subject>[],
): Define<Subject> {
  return (name, help, read) =>
    new (name.endsWith("_total") ? Counter : Gauge)({
      name: `dunlin_${name}`,
      help,
      labelNames,
      registers: [registry],
      collect(this: Counter | Gauge) {
        this.reset();
        for (const [labels, subject] of list()) {
          const value = read(subject);
          if (value !== undefined) this.inc(labels, value);
        }
      },
    });
}

function addOwnMetrics(registry: Registry, { notifier, blobs }: Services): void {
  const build = metricsOver(registry, ["version"], () => [[{ version: VERSION }, null]]);
  build("build_info", "The orchestrator's version", () => 1);

  const own = metricsOver(registry, [], () => [[{}, null]]);
  own("resident_memory_bytes", "The orchestrator's memory", () => process.memoryUsage().rss);
  own("blob_bytes", "Modules, logs and results on the orchestrator", () => blobs.totalBytes);
  own("notifications_pending", "Webhooks that are not delivered yet", () => notifier.pendingCount);
}

function addJobMetrics(registry: Registry, { writer, now }: Services): void {
  const byState = metricsOver(registry, ["namespace", "type", "state"], () =>
    writer.state.jobs().map((job) => [stateLabels(job), job]),
  );
  byState("jobs", "Jobs that have not ended", () => 1);

  const byJob = metricsOver(registry, ["namespace", "job_name"], () =>
    writer.state.jobs().map((job) => [nameLabels(job), warningsOf(writer.state, job, now())]),
  );
  byJob("job_warnings", "Warnings, for each job that has any", (all) => all.length || undefined);
}

function addNodeMetrics(registry: Registry, { writer }: Services): void {
  const byMembership = metricsOver(registry, ["membership"], () =>
    writer.state.nodes().map(({ membership }) => [{ membership }, null]),
  );
  byMembership("nodes", "Nodes, by membership", () => 1);

  const byNode = metricsOver(registry, ["node"], () =>
    writer.state.nodeIds().map((node) => [{ node }, node]),
  );
  const isConnected = (id: string): boolean => writer.state.presence(id).connected;
  const executionsOn = (id: string): number => writer.state.usage(id).executions;
  byNode("node_connected", "1 if connected, or else 0", (id) => Number(isConnected(id)));
  byNode("node_executions", "Executions that hold capacity on the node", executionsOn);

  const vital: Define<Vitals> = (name, help, read) =>
    byNode(`node_${name}`, help, (id) => {
      const { connected, vitals } = writer.state.presence(id);
      return connected && vitals ? read(vitals) : undefined;
    });
  vital("load1", "The one-minute load average", ({ load }) => load);
  vital(
    "temperature_celsius",
    "The temperature, if the node has a sensor",
    ({ temperatureC }) => temperatureC,
  );
  vital("traffic_bytes", "Traffic in the node's current month", ({ traffic }) => traffic?.bytes);
  vital("budget_bytes", "The node's monthly traffic budget", ({ traffic }) => traffic?.budgetBytes);
}

function addTriggerMetrics(registry: Registry, { writer, triggerActivity, now }: Services): void {
  const triggers = forOneScrape(() =>
    writer.state.jobs().flatMap((job) =>
      [...(job.spec.Trigger ? triggerStatsOf(writer.state, job, now().wallMs) : [])]
        .filter(([, stats]) => stats !== NO_TRIGGER_STATS)
        .map(
          ([node, stats]): Labelled<TriggerStats & Pace> => [
            { ...nameLabels(job), node },
            { ...stats, ...triggerActivity.paceOf(job.id, node) },
          ],
        ),
    ),
  );
  const count = metricsOver(registry, ["namespace", "job_name", "node"], triggers);
  count(
    "trigger_runs_per_second",
    "Runs between a connected node's last two reports",
    ({ runsPerSecond }) => runsPerSecond,
  );
  count(
    "trigger_oldest_message_age_seconds",
    "The age of the oldest waiting or unsent message, or 0",
    ({ oldestAgeMs }) => wholeSeconds(oldestAgeMs),
  );
  count("trigger_runs_total", "Runs that a trigger has started", ({ runs }) => runs);
  count("trigger_failures_total", "Failed runs", ({ failed }) => failed);
  count(
    "trigger_drops_total",
    "Messages and scheduled runs that were dropped",
    ({ dropped }) => dropped,
  );

  for (const [name, help, field] of [
    ["waiting_messages", "Messages on disk that have not run yet", "waiting"],
    ["unsent_messages", "Output that the broker has not confirmed", "unsent"],
    ["failed_messages", "Failed messages that are kept for replay", "failed"],
    ["queue_bytes", "The size of the waiting, unsent and failed messages", "bytes"],
  ] as const)
    count(`trigger_${name}`, help, ({ queue }) => queue?.[field]);
}

function addQueueMetrics(registry: Registry, { writer, now }: Services): void {
  const pools = forOneScrape(() => poolShares(writer.state));
  const byQueue = metricsOver(registry, ["queue", "pool"], () =>
    pools().flatMap(({ pool, queues }) =>
      queues.map((share): Labelled<QueueShare> => [{ queue: share.queue.name, pool }, share]),
    ),
  );
  for (const [name, help, field] of [
    ["used_share", "The share of its dominant resource", "usedShare"],
    ["fair_share", "The share that its weight gives it, up to its demand", "fairShare"],
    ["waiting_jobs", "Jobs that wait for capacity", "waitingJobs"],
  ] as const)
    byQueue(`queue_${name}`, help, (share) => share[field]);

  const signals = forOneScrape(() => scalingSignals(writer.state, now().steadyMs, DEFAULT_DELAYS));
  const byPool = metricsOver(registry, ["pool"], () =>
    signals().map(({ pool, nodesWanted }) => [{ pool }, nodesWanted]),
  );
  byPool("pool_nodes_wanted", "Extra nodes that waiting work needs", (wanted) => wanted);

  for (const [kind, help] of [
    ["idle", "Idle time of each long-idle node"],
    ["disconnected", "Time offline of each long-disconnected node"],
  ] as const) {
    const byNode = metricsOver(registry, ["pool", "node"], () =>
      signals().flatMap(({ pool, [kind]: nodes }) =>
        nodes.map(({ nodeId, forMs }): Labelled<number> => [{ pool, node: nodeId }, forMs]),
      ),
    );
    byNode(`node_${kind}_seconds`, help, (forMs) => Math.floor(forMs / 1000));
  }
}

function stateLabels({ spec, state }: Job): Labels {
  return { namespace: spec.Namespace, type: spec.Type, state };
}

function nameLabels({ spec }: Job): Labels {
  return { namespace: spec.Namespace, job_name: spec.Name };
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
