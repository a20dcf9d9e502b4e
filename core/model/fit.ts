import { intendedWord, quote } from "../base/messages.ts";
import { formatBytes } from "../base/units.ts";
import { FIELD_FEATURES, newerFieldsOf } from "./field-features.ts";
import { countedFilter, describeGpus, unmetGpuRequest } from "./gpus.ts";
import type { JobSpec } from "./job-spec.ts";
import { isPerNode } from "./job-spec.ts";
import { NETWORK_REACHES, type NetworkReach, reachOf } from "./net/network.ts";
import { addUsage, type NodeInfo, type NodeOverrides, type Usage, type Vitals } from "./node.ts";
import { DEFAULT_POOL, poolOf } from "./queue.ts";
import {
  addCounts,
  amountOf,
  type Counts,
  combineCounts,
  combineResources,
  formatAmount,
  multiplyResources,
  NO_RESOURCES,
  type Reservation,
  type Resources,
  scarceResource,
  subtractResources,
  sumResources,
} from "./resources.ts";
import { type Constraint, formatConstraint, isPreference, matches } from "./selectors.ts";
import { type Toleration, untolerated } from "./taints.ts";
import { descriptorOf } from "./task/engines/engines.ts";
import { stagesOf, tasksRunWith } from "./task/lifecycle.ts";
import { credentialsOf } from "./task/secret-references.ts";
import { demandOf, gpuFilterOf, hostAccessOf, sourcesOf, type Task } from "./task/task.ts";
import { fileSourceOf, hasRemoteBroker, mqttSourceOf } from "./trigger.ts";
import { wasmFeaturesOf, whyLacksFeatures } from "./wasm/features.ts";

/** All that a task and those around it ask of a node. Tasks with equal needs fit the same nodes. */
export interface Needs {
  engines: string[];
  sources: string[];
  /** Empty if the job has its own credentials or its own broker for the publisher. */
  publishers: string[];
  /** The Wasm features that the task's modules are known to use. */
  wasmFeatures: string[];
  subscribes: boolean;
  /** The job's fields that an older agent would ignore. */
  newerFields: ReturnType<typeof newerFieldsOf>;
  network: NetworkReach;
  hostPaths: "none" | "read" | "write";
  constraints: Constraint[];
  tolerations: Toleration[];
  isPerNode: boolean;
  /** Absent for an ops job or a daemon that is for every pool. */
  pool?: string;
  resources: Reservation;
}

export function needsOf(spec: JobSpec, task: Task): Needs {
  const { Constraints, Tolerations = [] } = spec;
  const tasks = tasksRunWith(spec, task);
  const allOf = <T>(of: (task: Task) => T[]): T[] => [...new Set(tasks.flatMap(of))];
  const mostOf = <T>(levels: readonly T[], of: (task: Task) => T): T =>
    levels[Math.max(...tasks.map((each) => levels.indexOf(of(each))))] as T;
  const hostPaths = mostOf(["none", "read", "write"] as const, hostAccessOf);
  return {
    engines: allOf(({ Engine }) => [Engine.Type]),
    sources: allOf((each) => sourcesOf(each).map(({ Type }) => Type)).sort(),
    publishers:
      credentialsOf(task.Publisher) || hasRemoteBroker(task.Publisher) ? [] : [task.Publisher.Type],
    wasmFeatures: allOf(wasmFeaturesOf),
    subscribes: mqttSourceOf(spec.Trigger) !== undefined,
    newerFields: allOf((each) => newerFieldsOf(spec, each)),
    network: mostOf(NETWORK_REACHES, ({ Network }) => reachOf(Network)),
    hostPaths: hostPaths === "none" && fileSourceOf(spec.Trigger) ? "read" : hostPaths,
    constraints: Constraints.filter((constraint) => !isPreference(constraint)),
    tolerations: Tolerations,
    isPerNode: isPerNode(spec),
    pool: spec.Pool ?? (isPerNode(spec) ? undefined : DEFAULT_POOL),
    resources: reservationOf(spec, task),
  };
}

/**
 * What an execution reserves: the most that its tasks can use at once, for as many runs as its
 * trigger may have at once. Disk adds up over all tasks, since their files stay until the end.
 */
export function reservationOf(spec: JobSpec, task: Task = spec.Tasks[0]): Reservation {
  const runs = spec.Trigger?.Concurrency ?? 1;
  let peak = NO_RESOURCES;
  let [diskBytes, runners] = [0, 0];
  let gpuFilters: Counts | undefined;
  for (const stage of stagesOf(tasksRunWith(spec, task))) {
    const demand = sumResources(stage.map(demandOf));
    peak = combineResources(peak, demand, Math.max);
    diskBytes += demand.Disk;
    const inRunners = stage.filter(({ Engine }) => descriptorOf(Engine).sandbox === "runner");
    runners = Math.max(runners, inRunners.length * runs);
    if (demand.GPU > 0) gpuFilters = combineCounts(gpuFilters, gpuFiltersOf(stage, runs), Math.max);
  }
  const reservation: Reservation = multiplyResources({ ...peak, Disk: diskBytes }, runs);
  if (runners > 0) reservation.runners = runners;
  if (gpuFilters) reservation.gpuFilters = gpuFilters;
  return reservation;
}

function gpuFiltersOf(tasks: Task[], runs: number): Counts | undefined {
  return tasks
    .map((task) => countedFilter(gpuFilterOf(task), demandOf(task).GPU * runs))
    .reduce((sum, each) => addCounts(sum, each), undefined);
}

/** What a reservation takes from this node: its resources, and the memory of its runners. */
export function demandOn(
  { runnerBytes = 0 }: NodeInfo,
  reservation: Reservation,
  runners: number = reservation.runners ?? 0,
): Resources {
  const { CPU, Memory, Disk, GPU, Custom } = reservation;
  const demand: Resources = { CPU, Memory: Memory + runners * runnerBytes, Disk, GPU };
  if (Custom) demand.Custom = Custom;
  return demand;
}

export function takenOn(info: NodeInfo, { resources, runners }: Usage): Resources {
  return demandOn(info, resources, runners);
}

/** Why the node could not run the task even if it were idle. */
export function whyUnfit(needs: Needs, info: NodeInfo): string | undefined {
  if (needs.pool !== undefined && needs.pool !== poolOf(info))
    return `is in the pool ${poolOf(info)}, and the job is for ${needs.pool}`;
  // Constraints come first, since what a node lacks is irrelevant if the job is not meant for it.
  const unmet = needs.constraints.find((constraint) => !matches(info.labels, constraint));
  if (unmet) return `does not match ${formatConstraint(unmet)}`;
  const lacking =
    lacks("engine", needs.engines, info.engines) ??
    whyLacksFeatures(needs.wasmFeatures, info.wasm) ??
    lacks("source", needs.sources, info.sources) ??
    lacks("publisher", needs.publishers, info.publishers);
  if (lacking) return lacking;
  const ignored = needs.newerFields.find((name) => !info.features?.includes(FIELD_FEATURES[name]));
  if (ignored) return `would ignore ${ignored} (its agent needs an upgrade)`;
  if (needs.subscribes && !info.publishers.includes("mqtt"))
    return "has no site broker (its agent needs --site-broker)";
  if (NETWORK_REACHES.indexOf(needs.network) > NETWORK_REACHES.indexOf(info.network)) {
    const allowed =
      info.network === "none"
        ? "does not allow networking"
        : "allows only HTTP networking, without ports";
    return `${allowed} (its agent needs --allow-network)`;
  }
  // Only the node can check the exact paths, because they depend on links on its disk.
  const suffix = needs.hostPaths === "write" ? ":rw" : "";
  if (needs.hostPaths !== "none" && !info.allowedPaths.some((path) => path.endsWith(suffix))) {
    return `lets jobs ${needs.hostPaths} no path (its agent needs --allow-path PATH${suffix})`;
  }

  return whyWrongSize(needs, info);
}

function whyWrongSize({ resources, isPerNode }: Needs, info: NodeInfo): string | undefined {
  const { minimum, capacity, jobMax } = info;
  const small = minimum && !isPerNode && scarceResource({ ...NO_RESOURCES, ...minimum }, resources);
  if (small) return `takes no task of less than ${formatAmount(minimum, small)}`;

  const scarce = scarceResource(demandOn(info, resources), capacity);
  if (scarce && amountOf(capacity, scarce, -1) < 0) {
    const intended = intendedWord(scarce, Object.keys(capacity.Custom ?? {}));
    const note = intended ? `did you mean ${intended}?` : `its agent needs --resource ${scarce}=1`;
    return `has no resource ${scarce} (${note})`;
  }
  if (scarce)
    return `offers ${formatAmount(capacity, scarce)}, and the task needs ${formatDemand(info, resources, scarce)}`;
  const capped = jobMax && scarceResource(resources, jobMax, Number.POSITIVE_INFINITY);
  if (capped)
    return `gives one job at most ${formatAmount(jobMax, capped)}, and the task needs ${formatAmount(resources, capped)}`;
  const gpus = resources.gpuFilters && (info.devices.gpuDetails ?? []);
  const request = gpus && unmetGpuRequest(gpus, resources);
  return request && `has ${describeGpus(gpus)}, and the task needs ${request}`;
}

function formatDemand(info: NodeInfo, reservation: Reservation, kind: string): string {
  const demand = demandOn(info, reservation);
  const extraBytes = amountOf(demand, kind) - amountOf(reservation, kind);
  const note = extraBytes > 0 ? ` (with ${formatBytes(extraBytes)} for the Wasm runtime)` : "";
  return `${formatAmount(demand, kind)}${note}`;
}

/** Why an admin keeps this work off the node. A cordon is temporary, so work waits for it to end. */
export function whyUnschedulable(
  { tolerations, isPerNode }: Needs,
  overrides: NodeOverrides | undefined,
): { reason: string; final: boolean } | undefined {
  if (!overrides) return undefined;
  const { isCordoned, drainBySteadyMs } = overrides;
  const taint =
    untolerated(overrides, tolerations) ?? untolerated(overrides, tolerations, "NoExecute");
  if (taint !== undefined)
    return { reason: `has the taint ${taint}, which is not in the job's Tolerations`, final: true };
  if (drainBySteadyMs !== undefined) return { reason: "is drained", final: isPerNode };
  return isCordoned && !isPerNode ? { reason: "is cordoned", final: false } : undefined;
}

/** The setup that an agent needs before it offers each of these. */
const SETUPS: Record<string, string> = {
  "source ipfs": "--ipfs-gateway, or a Kubo that answers at --ipfs-api",
  "publisher ipfs": "a Kubo that answers at --ipfs-api",
  "publisher mqtt": "--site-broker",
  "publisher s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, unless the job has Credentials",
};

function lacks(kind: string, needed: string[], offered: string[]): string | undefined {
  const missing = needed.find((type) => !offered.includes(type));
  if (missing === undefined) return undefined;
  const remedy =
    kind === "engine" ? descriptorOf({ Type: missing }).setup : SETUPS[`${kind} ${missing}`];
  const intended =
    intendedWord(missing, offered) ??
    offered.find((type) => type.toLowerCase().startsWith(missing));
  const note = remedy
    ? `its agent needs ${remedy}`
    : intended
      ? `did you mean ${intended}?`
      : `it has ${offered.join(", ")}`;
  return `has no ${kind} ${quote(missing)} (${note})`;
}

/** Why the node has no free capacity for the task right now. */
export function whyFull(demand: Reservation, info: NodeInfo, usage: Usage): string | undefined {
  if (usage.executions >= info.executionsMax) {
    return `is at its limit of ${info.executionsMax} executions`;
  }
  const free = subtractResources(info.capacity, takenOn(info, usage));
  const scarce = scarceResource(demandOn(info, demand), free);
  if (scarce) return `does not have ${formatDemand(info, demand, scarce)} free`;
  return demand.GPU > 0 && lacksMatchingGpus(info, addUsage(usage, demand, 1))
    ? "does not have a suitable GPU free"
    : undefined;
}

/** Whether, with this usage, a task might find that others have taken the GPUs which suit it. */
export function lacksMatchingGpus(info: NodeInfo, { resources, gpuFilters }: Usage): boolean {
  const gpus = gpuFilters && (info.devices.gpuDetails ?? []);
  return gpus !== undefined && unmetGpuRequest(gpus, { ...resources, gpuFilters }) !== undefined;
}

/** How much of the node's offered memory other programs use, after they have used up the rest. */
export function memorySqueeze(
  { hardware, capacity }: NodeInfo,
  vitals: Vitals | undefined,
): number {
  if (!vitals?.outside) return 0;
  const spareBytes = hardware.memoryBytes - capacity.Memory;
  // An owner who overcommits memory does not want other programs counted.
  return spareBytes < 0 ? 0 : Math.max(0, vitals.outside.Memory - spareBytes);
}
