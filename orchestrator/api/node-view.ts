import type { Node, NodeInfo } from "../../core/model/node.ts";
import { type Resources, subtractResources } from "../../core/model/resources.ts";
import type { Labels } from "../../core/model/selectors.ts";
import type { Snapshot } from "../scheduler/snapshot.ts";

/** Bacalhau's NodeState, plus the hardware and the last vitals. */
export interface NodeStateView {
  Info: {
    NodeID: string;
    NodeType: "Compute";
    Labels: Labels;
    BacalhauVersion: { GitVersion: string };
    Hardware: { CPU: string; Cores: number; Memory: number; Disk: number; OS: string };
    Devices: { Board: string; GPUs: string[]; Cameras: string[]; SerialPorts: string[] };
    ComputeNodeInfo: {
      ExecutionEngines: string[];
      Publishers: string[];
      StorageSources: string[];
      AllowedPaths: string[];
      AllowedNetwork: NodeInfo["network"];
      Caveats: string[];
      MaxCapacity: Resources;
      MaxJobRequirements: Resources;
      AvailableCapacity: Resources;
      RunningExecutions: number;
      EnqueuedExecutions: number;
    };
  };
  Membership: Node["membership"];
  ConnectionState: {
    Status: "CONNECTED" | "DISCONNECTED";
    LastHeartbeat?: string;
    ConnectedSince?: string;
    DisconnectedSince?: string;
  };
  Vitals?: { Load: number; TemperatureC?: number; BatteryPercent?: number; Concerns: string[] };
}

export function nodeView(state: Snapshot, { id, info, membership }: Node): NodeStateView {
  const { connected, sinceMs, heardAtMs, vitals } = state.presence(id);
  const usage = state.usage(id);
  const { board, gpus, cameras, serialPorts } = info.devices;
  const since = new Date(sinceMs).toISOString();
  return {
    Info: {
      NodeID: id,
      NodeType: "Compute",
      Labels: info.labels,
      BacalhauVersion: { GitVersion: `v${info.version}` },
      Hardware: hardwareView(info),
      Devices: { Board: board, GPUs: gpus, Cameras: cameras, SerialPorts: serialPorts },
      ComputeNodeInfo: {
        ExecutionEngines: info.engines,
        Publishers: info.publishers,
        StorageSources: info.sources,
        AllowedPaths: info.allowedPaths,
        AllowedNetwork: info.network,
        Caveats: info.caveats,
        MaxCapacity: info.capacity,
        MaxJobRequirements: info.capacity,
        AvailableCapacity: subtractResources(info.capacity, usage.resources),
        RunningExecutions: usage.executions,
        // Work waits in the orchestrator's queue, never on a node.
        EnqueuedExecutions: 0,
      },
    },
    Membership: membership,
    ConnectionState: {
      Status: connected ? "CONNECTED" : "DISCONNECTED",
      LastHeartbeat: heardAtMs === undefined ? undefined : new Date(heardAtMs).toISOString(),
      ...(connected ? { ConnectedSince: since } : { DisconnectedSince: since }),
    },
    Vitals: vitals && {
      Load: vitals.load,
      TemperatureC: vitals.temperatureC,
      BatteryPercent: vitals.batteryPercent,
      Concerns: vitals.concerns ?? [],
    },
  };
}

function hardwareView({ hardware }: NodeInfo): NodeStateView["Info"]["Hardware"] {
  const { cpu, cores, memoryBytes, diskBytes, os } = hardware;
  return { CPU: cpu, Cores: cores, Memory: memoryBytes, Disk: diskBytes, OS: os };
}
