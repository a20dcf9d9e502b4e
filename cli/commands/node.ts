import { formatBytes } from "../../core/model/resources.ts";
import type { NodeStateView } from "../../orchestrator/api/node-view.ts";
import { clientFor } from "../api-client.ts";
import type { ClientFlags, ListFlags, OutputFlags } from "../options.ts";
import {
  facts,
  formatLabels,
  formatTime,
  print,
  printJson,
  remark,
  table,
} from "../terminal/print.ts";

export async function joinToken(flags: ClientFlags): Promise<void> {
  print(await clientFor(flags).joinToken());
}

export async function listNodes(flags: ListFlags): Promise<void> {
  const nodes = await clientFor(flags).nodes({ labels: flags.labels }, flags.limit);
  if (flags.output === "json") printJson(nodes);
  else if (nodes.length === 0) remark("No nodes. Add one with a token from `dunlin join-token`.");
  else {
    const rows = nodes.map((node) => [
      node.Info.NodeID,
      node.ConnectionState.Status.toLowerCase(),
      String(node.Info.ComputeNodeInfo.RunningExecutions),
      freeOf(node, "CPU"),
      freeOf(node, "Memory"),
      formatLabels(node.Info.Labels),
    ]);
    print(...table([["NAME", "STATUS", "RUNNING", "FREE CPU", "FREE MEMORY", "LABELS"], ...rows]));
  }
}

export async function describeNode(name: string, flags: OutputFlags): Promise<void> {
  const node = await clientFor(flags).node(name);
  if (flags.output === "json") {
    printJson(node);
    return;
  }
  const { NodeID, Labels, Hardware, Devices, ComputeNodeInfo: offer, BacalhauVersion } = node.Info;
  const { Status, ConnectedSince, DisconnectedSince, LastHeartbeat } = node.ConnectionState;
  const { Load, TemperatureC, BatteryPercent, Concerns } = node.Vitals ?? {};
  print(
    ...facts([
      ["Name", NodeID],
      [
        "Status",
        `${Status.toLowerCase()} since ${formatTime(ConnectedSince ?? DisconnectedSince ?? 0)}`,
      ],
      ["Last heard", LastHeartbeat && formatTime(LastHeartbeat)],
      ["Membership", node.Membership.toLowerCase()],
      ["Agent", BacalhauVersion.GitVersion],
      ["System", Hardware.OS],
      [
        "Hardware",
        `${Hardware.Cores} × ${Hardware.CPU}, ${formatBytes(Hardware.Memory)} of memory, ${formatBytes(Hardware.Disk)} of disk`,
      ],
      ["Board", Devices.Board],
      ["GPUs", Devices.GPUs.join(", ")],
      ["Cameras", Devices.Cameras.join(", ")],
      ["Serial ports", Devices.SerialPorts.join(", ")],
      ["Health", Concerns && (Concerns.join(", ") || "good")],
      ["Battery", BatteryPercent === undefined ? undefined : `${BatteryPercent}%`],
      ["Load", Load?.toString()],
      ["Temperature", TemperatureC === undefined ? undefined : `${TemperatureC} °C`],
      ["Running", String(offer.RunningExecutions)],
      ["Free CPU", freeOf(node, "CPU")],
      ["Free memory", freeOf(node, "Memory")],
      ["Free disk", freeOf(node, "Disk")],
      ["Engines", offer.ExecutionEngines.join(", ")],
      ["Sources", offer.StorageSources.join(", ")],
      ["Publishers", offer.Publishers.join(", ")],
      ["Allowed paths", offer.AllowedPaths.join(", ") || "none"],
      ["Networking", offer.AllowedNetwork],
      ...offer.Caveats.map((caveat): [string, string] => ["Warning", caveat]),
      ["Labels", formatLabels(Labels)],
    ]),
  );
}

function freeOf({ Info }: NodeStateView, kind: "CPU" | "Memory" | "Disk"): string {
  const { AvailableCapacity, MaxCapacity } = Info.ComputeNodeInfo;
  const format = kind === "CPU" ? String : formatBytes;
  return `${format(AvailableCapacity[kind])} of ${format(MaxCapacity[kind])}`;
}
