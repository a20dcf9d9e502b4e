import type { NodeGlance, NodeStateView } from "../../../core/api/replies/index.ts";
import { isoTime } from "../../../core/base/iso-time.ts";
import { MiB } from "../../../core/base/units.ts";
import { takenOn } from "../../../core/model/fit.ts";
import type { Gpu } from "../../../core/model/gpus.ts";
import {
  describeOrigin,
  type Node,
  type NodeInfo,
  type NodeOverrides,
  type Usage,
} from "../../../core/model/node.ts";
import { poolOf } from "../../../core/model/queue.ts";
import {
  amountOf,
  excessOver,
  isBuiltIn,
  kindsOf,
  type Resources,
} from "../../../core/model/resources.ts";
import { effectOf } from "../../../core/model/taints.ts";
import { describeMismatch, PROTOCOLS } from "../../../core/protocol/versions.ts";
import type {
  ConnectionHistory,
  DisconnectionRecord,
  Disconnections,
} from "../../fleet/disconnections.ts";
import type { Moment } from "../../scheduler/plan/evaluation.ts";
import type { Snapshot } from "../../scheduler/plan/snapshot.ts";
import { Backlogs } from "../../scheduler/queries/node-backlog.ts";

const HOW: Record<DisconnectionRecord["how"], string> = {
  stopped: "Its agent was stopped, as at a shutdown",
  upgrading: "Its agent restarted for an upgrade",
  moved: "It moved on to another orchestrator",
  dropped: "Its connection broke unexpectedly, as after a crash or a cut link",
  silent: "It fell silent, as after a power cut or on a dead link",
  rejected: "An admin rejected it",
  unnoticed: "Its connection ended unnoticed",
};

/** Bacalhau's NodeState, plus the hardware and the last vitals. */
export function nodeView(
  state: Snapshot,
  node: Node,
  disconnections: Disconnections,
  now: Moment,
  backlogs: Backlogs = new Backlogs(state),
): NodeStateView {
  const { id, keyId, info, membership, origin, arrangement: overrides = {} } = node;
  const presence = state.presence(id);
  const contact = disconnections.of(keyId);
  // The stored disconnection predates any restart of the orchestrator, so it overrides the presence.
  const ending = presence.connected || contact.ending?.back ? undefined : contact.ending;
  const { connected, clockSkewMs } = presence;
  // Until a node sends a heartbeat, its presence holds only the orchestrator's start time.
  const known = ending ?? (presence.heardAtMs === undefined ? contact.atShutdown : undefined);
  const { heardAtMs, vitals } = known ?? presence;
  const since = isoTime(known?.atMs ?? (heardAtMs === undefined ? undefined : presence.sinceMs));
  const usage = state.usage(id);
  const backlog = backlogs.on(node);
  const { cpu, cores, memoryBytes, diskBytes, os } = info.hardware;
  const { board, serial, gpus, cameras, serialPorts } = info.devices;
  const Status = connected ? "CONNECTED" : "DISCONNECTED";
  const { drainBySteadyMs } = overrides;
  return {
    Info: {
      NodeID: id,
      NodeType: "Compute",
      Labels: info.labels,
      BacalhauVersion: {
        GitVersion: `v${info.version}`,
        GOOS: info.labels["Operating-System"],
        GOARCH: info.labels.Architecture,
      },
      Platform: info.platform,
      Settings: info.settings,
      Notices: info.notices,
      Hardware: { CPU: cpu, Cores: cores, Memory: memoryBytes, Disk: diskBytes, OS: os },
      Devices: {
        Board: board,
        Serial: serial,
        GPUs: gpus,
        Cameras: cameras,
        SerialPorts: serialPorts,
      },
      ComputeNodeInfo: {
        ExecutionEngines: info.engines,
        Wasm: info.wasm && {
          Runtime: info.wasm.runtime,
          Version: info.wasm.version,
          Features: info.wasm.features,
        },
        Publishers: info.publishers,
        StorageSources: info.sources,
        AllowedPaths: info.allowedPaths,
        AllowedNetwork: info.network,
        Caveats: info.caveats,
        MaxCapacity: { ...info.capacity, GPUs: info.devices.gpuDetails?.map(gpuView) },
        MaxJobRequirements: largestJobOn(info),
        QueueUsedCapacity: backlog.resources,
        QueueCapacity: backlog.resources,
        AvailableCapacity: freeOn(info, usage),
        Pool: poolOf(info),
        MaxExecutions: info.executionsMax,
        MinJobRequirements: info.minimum,
        Address: info.address,
        RunningExecutions: [...state.executionsOn(id)].filter(({ run }) => run > 0).length,
        EnqueuedExecutions: backlog.count,
      },
    },
    KeyID: keyId,
    Membership: membership,
    Taints: overrides.taints ?? {},
    TaintEffects: Object.fromEntries(
      Object.keys(overrides.taints ?? {}).map((key) => [key, effectOf(overrides, key)]),
    ),
    Scheduling: schedulingOf(overrides, usage.executions),
    DrainDeadline: isoTime(drainBySteadyMs && now.wallMs + drainBySteadyMs - now.steadyMs),
    Origin: origin && describeOrigin(origin),
    // Without this field, Bacalhau's CLI describes every node as connected.
    Connection: Status,
    ConnectionState: {
      Status,
      LastHeartbeat: isoTime(heardAtMs),
      ...(connected ? { ConnectedSince: since } : { DisconnectedSince: since }),
    },
    ...disconnectionView(contact),
    Vitals: vitals && {
      Load: vitals.load,
      TemperatureC: vitals.temperatureC,
      BatteryPercent: vitals.batteryPercent,
      ClockSkewMs: clockSkewMs,
      Concerns: vitals.concerns ?? [],
      Outside: vitals.outside,
      TrafficBytes: vitals.traffic?.bytes,
      BudgetBytes: vitals.traffic?.budgetBytes,
    },
  };
}

export function nodeSummary(
  state: Snapshot,
  { id, membership, arrangement: overrides }: Node,
): NodeGlance {
  const { connected, vitals } = state.presence(id);
  const { executions } = state.usage(id);
  const current = connected ? vitals : undefined;
  const conditions: [NodeGlance["State"], unknown][] = [
    ["Pending", membership === "PENDING"],
    ["Rejected", membership === "REJECTED"],
    ["Offline", !connected],
    ["Unhealthy", current?.concerns?.length],
    ["Cordoned", overrides?.isCordoned],
    ["Busy", executions],
  ];
  return {
    NodeID: id,
    State: conditions.find(([, applies]) => applies)?.[0] ?? "Idle",
    Executions: executions,
    Load: current?.load,
    TemperatureC: current?.temperatureC,
    Concern: current?.concerns?.[0],
  };
}

/** A node that returns with less capacity may be overcommitted, and Bacalhau's numbers are unsigned. */
export function freeOn(info: NodeInfo, usage: Usage): Resources {
  const free = excessOver(info.capacity, takenOn(info, usage));
  return eachOffered(info, (kind) => amountOf(free, kind));
}

function largestJobOn(info: NodeInfo): Resources {
  const { capacity, jobMax = {} } = info;
  return eachOffered(info, (kind) =>
    Math.min(amountOf(capacity, kind), amountOf(jobMax, kind, Number.POSITIVE_INFINITY)),
  );
}

/** An amount for each kind of resource that the node offers, even where that amount is 0. */
function eachOffered({ capacity }: NodeInfo, amountFor: (kind: string) => number): Resources {
  const custom = kindsOf(capacity).filter((kind) => !isBuiltIn(kind));
  return {
    CPU: amountFor("CPU"),
    Memory: amountFor("Memory"),
    Disk: amountFor("Disk"),
    GPU: amountFor("GPU"),
    Custom: capacity.Custom && Object.fromEntries(custom.map((kind) => [kind, amountFor(kind)])),
  };
}

type GpuView = Required<NodeStateView["Info"]["ComputeNodeInfo"]["MaxCapacity"]>["GPUs"][number];

/** The vendors' names and the unit are Bacalhau's. */
function gpuView({ index, name, vendor, memoryBytes = 0, pciAddress = "" }: Gpu): GpuView {
  return {
    Index: index,
    Name: name,
    Vendor: vendor === "AMD" ? "AMD/ATI" : vendor,
    Memory: Math.floor(memoryBytes / MiB),
    PCIAddress: pciAddress,
  };
}

function schedulingOf(
  { isCordoned, drainBySteadyMs }: NodeOverrides,
  executions: number,
): NodeStateView["Scheduling"] {
  if (drainBySteadyMs !== undefined) return executions > 0 ? "Draining" : "Drained";
  return isCordoned ? "Cordoned" : "Open";
}

function disconnectionView({
  ending,
  foreignProtocols,
}: ConnectionHistory): Pick<NodeStateView, "LastDisconnection" | "Incompatible"> {
  const mismatch = foreignProtocols && describeMismatch(foreignProtocols, PROTOCOLS);
  return {
    Incompatible: mismatch && `${mismatch.message}. ${mismatch.hint}`,
    LastDisconnection: ending && {
      How: ending.how,
      Message: [HOW[ending.how], ...(ending.back ? [meanwhile(ending.back)] : [])].join(". "),
      At: isoTime(ending.atMs),
      BackAt: isoTime(ending.back?.atMs),
      Restarted: ending.back?.restarted,
      Rebooted: ending.back?.rebooted,
    },
  };
}

function meanwhile({ restarted, rebooted }: NonNullable<DisconnectionRecord["back"]>): string {
  if (rebooted) return "The device had rebooted";
  if (!restarted) return "The device had not rebooted, and its agent had run on";
  return rebooted === undefined
    ? "Its agent had started anew"
    : "The device had not rebooted, but its agent had started anew";
}
