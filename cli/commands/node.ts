import type { NodeStateView } from "../../core/api/replies/index.ts";
import { formatDuration } from "../../core/base/duration.ts";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { listSome, plural } from "../../core/base/messages.ts";
import { formatBytes, MiB } from "../../core/base/units.ts";
import { DEFAULT_POOL } from "../../core/model/queue.ts";
import {
  amountOf,
  formatCompute,
  formatResources,
  isBuiltIn,
  kindsOf,
} from "../../core/model/resources.ts";
import { formatTaints } from "../../core/model/taints.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import type { ClientFlags, ListFlags } from "../settings/options.ts";
import { exitCodeFor } from "../terminal/exit-codes.ts";
import { printData, printList, printOutput } from "../terminal/output.ts";
import {
  formatLabels,
  formatSettings,
  formatTime,
  print,
  printError,
  printStderr,
  printWarnings,
} from "../terminal/print.ts";
import { fieldTable } from "../terminal/table.ts";
import { clientFor } from "./connect.ts";

/** A smaller clock skew may be only the delay of a heartbeat. */
const SKEW_SHOWN_MS_MIN = 5000;
const DRAIN_CHECK_MS = 500;
/** Changes that arrive together share a round trip and a commit. */
const NODES_AT_ONCE = 32;

export async function listNodes(flags: ListFlags): Promise<void> {
  const nodes = await clientFor(flags).nodes({ labels: flags.labels }, flags.limit);
  const versions = new Set(nodes.map(({ Info }) => Info.BacalhauVersion.GitVersion));
  printList(flags, nodes, "No nodes. Add one with a token from `dunlin join-token`.", (node) => ({
    NAME: node.Info.NodeID,
    STATUS: statusOf(node),
    RUNNING: node.Info.ComputeNodeInfo.RunningExecutions,
    "FREE CPU": freeOf(node, "CPU"),
    "FREE MEMORY": freeOf(node, "Memory"),
    AGENT: versions.size > 1 ? node.Info.BacalhauVersion.GitVersion : undefined,
    TAINTS: formatTaints(node) || undefined,
    LABELS: formatLabels(node.Info.Labels),
  }));
  const pending = nodes.filter(({ Membership }) => Membership === "PENDING");
  if (flags.output !== "table" || pending.length === 0) return;
  const reasons = pending.map(({ Info, Origin }) => `${Info.NodeID} ${Origin}`);
  printStderr("", `Waiting for \`dunlin node approve\`: ${listSome(reasons, 3, "; ")}.`);
}

const DONE = { approve: "Approved", reject: "Rejected", forget: "Forgot", revoke: "Revoked" };

/** A selector matches only pending nodes, so that it reverses no earlier approval or rejection. */
export async function changeNodes(
  action: keyof typeof DONE,
  names: string[],
  flags: SelectionFlags,
): Promise<void> {
  const client = clientFor(flags);
  const changed = await forEachNode(
    await chosenNodes(names, flags, "PENDING"),
    async (NodeID) => {
      const { Warnings } = await client.changeNode(NodeID, { Action: action });
      return { NodeID, Warnings };
    },
    ({ NodeID, Warnings }) => {
      if (flags.output === "table") print(`${DONE[action]} ${NodeID}.`);
      printWarnings(Warnings);
    },
  );
  printOutput(flags, changed);
  if (action === "approve" && flags.output === "table" && changed.length > 0)
    printStderr("A node that was waiting connects within a minute.");
}

export async function replaceNode(
  old: string,
  successor: string,
  flags: ClientFlags,
): Promise<void> {
  const { Warnings } = await clientFor(flags).changeNode(old, {
    Action: "replace",
    With: successor,
  });
  printOutput(
    flags,
    { NodeID: old, Warnings },
    `${successor} is now ${old}, and the device that had that name is revoked.`,
  );
  printWarnings(Warnings);
}

export async function describeNode(name: string, flags: ClientFlags): Promise<void> {
  const node = await clientFor(flags).node(name);
  if (flags.output !== "table") return printData(flags, node);
  const { NodeID, Labels, Hardware, Devices, ComputeNodeInfo: offer, BacalhauVersion } = node.Info;
  const { Status, ConnectedSince, DisconnectedSince, LastHeartbeat } = node.ConnectionState;
  const since = ConnectedSince ?? DisconnectedSince;
  const { Load, TemperatureC, BatteryPercent, ClockSkewMs, Concerns, TrafficBytes, BudgetBytes } =
    node.Vitals ?? {};
  const last = (name: string): string =>
    Status === "CONNECTED" ? name : `Last ${name.toLowerCase()}`;
  print(
    ...fieldTable([
      ["Name", NodeID],
      ["Status", `${Status.toLowerCase()}${since ? ` since ${formatTime(since)}` : ""}`],
      ["Last heard", LastHeartbeat && formatTime(LastHeartbeat)],
      ["Last disconnection", describeDisconnection(node)],
      ["Problem", node.Incompatible],
      ["Membership", `${node.Membership.toLowerCase()}${node.Origin ? `; ${node.Origin}` : ""}`],
      ["Agent", BacalhauVersion.GitVersion],
      ["Set from here", formatSettings(node.Info.Settings ?? {})],
      ["System", Hardware.OS],
      [
        "Hardware",
        `${Hardware.Cores} × ${Hardware.CPU}, ${formatBytes(Hardware.Memory)} of memory, ${formatBytes(Hardware.Disk)} of disk`,
      ],
      ["Board", Devices.Board],
      ["Serial", Devices.Serial],
      ...gpuLines(node),
      ["Cameras", Devices.Cameras.join(", ")],
      ["Serial ports", Devices.SerialPorts.join(", ")],
      [last("Health"), Concerns && (Concerns.join(", ") || "good")],
      [last("Battery"), BatteryPercent === undefined ? undefined : `${BatteryPercent}%`],
      ["Clock", describeSkew(ClockSkewMs)],
      [
        "Traffic",
        TrafficBytes === undefined
          ? undefined
          : `${formatBytes(TrafficBytes)} this month${BudgetBytes ? `, of ${formatBytes(BudgetBytes)}` : ""}`,
      ],
      [last("Load"), Load?.toString()],
      [last("Temperature"), TemperatureC === undefined ? undefined : `${TemperatureC} °C`],
      ["Running", String(offer.RunningExecutions)],
      [
        "Enqueued",
        offer.EnqueuedExecutions > 0
          ? `${offer.EnqueuedExecutions}, for ${formatCompute(offer.QueueUsedCapacity)}`
          : undefined,
      ],
      ["Limit", `${plural(offer.MaxExecutions, "task")} at once`],
      ["Smallest task", offer.MinJobRequirements && formatCompute(offer.MinJobRequirements)],
      [
        "Largest task",
        formatResources(offer.MaxJobRequirements) === formatResources(offer.MaxCapacity)
          ? undefined
          : formatResources(offer.MaxJobRequirements),
      ],
      ["Other programs", node.Vitals?.Outside && formatCompute(node.Vitals.Outside)],
      ["Free CPU", freeOf(node, "CPU")],
      ["Free memory", freeOf(node, "Memory")],
      ["Free disk", freeOf(node, "Disk")],
      ...kindsOf(offer.MaxCapacity)
        .filter((kind) => (kind === "GPU" ? offer.MaxCapacity.GPU > 0 : !isBuiltIn(kind)))
        .map((kind): [string, string] => [`Free ${kind}`, freeOf(node, kind)]),
      ["Engines", offer.ExecutionEngines.join(", ")],
      ["Wasm runtime", offer.Wasm && `${offer.Wasm.Runtime} ${offer.Wasm.Version}`],
      ["Wasm features", offer.Wasm?.Features.join(", ")],
      ["Sources", offer.StorageSources.join(", ")],
      ["Publishers", offer.Publishers.join(", ")],
      ["Allowed paths", offer.AllowedPaths.join(", ") || "none"],
      ["Networking", offer.AllowedNetwork],
      ["Address", offer.Address],
      ...[...(node.Info.Notices ?? []), ...offer.Caveats].map((caveat): [string, string] => [
        "Warning",
        caveat,
      ]),
      ["Scheduling", node.Scheduling.toLowerCase()],
      ["Drain deadline", node.DrainDeadline && formatTime(node.DrainDeadline)],
      ["Pool", offer.Pool === DEFAULT_POOL ? undefined : offer.Pool],
      ["Taints", formatTaints(node)],
      ["Labels", formatLabels(Labels)],
    ]),
  );
}

function describeDisconnection(node: NodeStateView): string | undefined {
  const { LastDisconnection, Connection, Membership } = node;
  const { Message, At, BackAt } = LastDisconnection ?? {};
  if (Connection === "DISCONNECTED" && (!Message || BackAt))
    return Membership === "APPROVED"
      ? "Not seen; it has not connected since the orchestrator started"
      : undefined;
  const times = [At && `left ${formatTime(At)}`, BackAt && `back ${formatTime(BackAt)}`];
  return Message && `${Message} (${times.filter(Boolean).join(", ")})`;
}

function statusOf({ Membership, ConnectionState, Scheduling }: NodeStateView): string {
  const words = [
    Membership === "APPROVED" ? ConnectionState.Status : Membership,
    ...(Scheduling === "Open" ? [] : [Scheduling]),
  ];
  return words.join(", ").toLowerCase();
}

function freeOf({ Info }: NodeStateView, kind: string): string {
  const { AvailableCapacity, MaxCapacity } = Info.ComputeNodeInfo;
  const format = kind === "Memory" || kind === "Disk" ? formatBytes : String;
  return `${format(amountOf(AvailableCapacity, kind))} of ${format(amountOf(MaxCapacity, kind))}`;
}

/** An older agent gives only the names. */
function gpuLines({ Info }: NodeStateView): [string, string][] {
  const details = Info.ComputeNodeInfo.MaxCapacity.GPUs?.map((gpu): [string, string] => [
    `GPU ${gpu.Index}`,
    [gpu.Name, gpu.Memory && formatBytes(gpu.Memory * MiB), gpu.PCIAddress]
      .filter(Boolean)
      .join(", "),
  ]);
  return details ?? [["GPUs", Info.Devices.GPUs.join(", ")]];
}

function describeSkew(skewMs: number | undefined): string | undefined {
  if (skewMs === undefined) return undefined;
  if (Math.abs(skewMs) < SKEW_SHOWN_MS_MIN) return "right";
  const amount = formatDuration(Math.round(Math.abs(skewMs) / 1000) * 1000);
  return `${amount} ${skewMs > 0 ? "ahead of" : "behind"} the orchestrator's`;
}

export async function setCordon(
  action: "cordon" | "uncordon",
  names: string[],
  flags: SelectionFlags,
): Promise<void> {
  const client = clientFor(flags);
  const nodes = await forEachNode(
    await chosenNodes(names, flags),
    (name) => client.arrangeNode(name, action),
    ({ Info, Scheduling }) => {
      if (flags.output === "table") print(`${Info.NodeID} is ${Scheduling.toLowerCase()}.`);
    },
  );
  printOutput(flags, nodes);
}

export async function drain(
  reference: string,
  flags: ClientFlags & { deadline?: string; detach?: boolean },
): Promise<void> {
  const client = clientFor(flags);
  let node = await client.arrangeNode(reference, "drain", { Deadline: flags.deadline });
  const { Info, KeyID, DrainDeadline } = node;
  const name = Info.NodeID;
  if (node.Scheduling === "Draining" && DrainDeadline && flags.output === "table")
    printStderr(`What is left on ${name} at ${formatTime(DrainDeadline)} will be stopped.`);
  // Another device may take over the name meanwhile, and the drain must not wait for that one.
  const sameDevice = async (): Promise<NodeStateView> => {
    const found = await client.node(name);
    if (found.KeyID === KeyID) return found;
    const message = `${name} was replaced during its drain`;
    throw new DunlinError("NotFound", message, "See who did that with `dunlin audit`.");
  };
  let lastPrinted = 0;
  while (!flags.detach && node.Scheduling === "Draining") {
    const left = node.Info.ComputeNodeInfo.RunningExecutions;
    if (left !== lastPrinted) printStderr(`${name} has ${plural(left, "execution")} left.`);
    lastPrinted = left;
    await sleep(systemClock, DRAIN_CHECK_MS);
    node = await sameDevice();
  }
  printOutput(flags, node, `${name} is ${node.Scheduling.toLowerCase()}.`);
}

export interface SelectionFlags extends ClientFlags {
  selector: string[];
}

/** Returns the named nodes, or else the nodes that match the selector. */
export async function chosenNodes(
  names: string[],
  flags: SelectionFlags,
  only?: NodeStateView["Membership"],
): Promise<string[]> {
  const { selector = [] } = flags;
  if (names.length > 0 === selector.length > 0)
    throw invalid("Choose the nodes in one way", "Name them, or give --selector.");
  if (names.length > 0) return names;
  const matching = await clientFor(flags).nodes({ labels: selector });
  const chosen = matching.filter(({ Membership }) => Membership === (only ?? Membership));
  if (chosen.length > 0) return chosen.map(({ Info }) => Info.NodeID);
  throw new DunlinError(
    "NotFound",
    `No ${only ? `${only.toLowerCase()} ` : ""}node matches ${selector.join(",")}`,
    "See their labels with `dunlin node list`.",
  );
}

/**
 * Changes several nodes at once, and shows the outcomes in the order of the names. An error about one
 * node is printed, and the other nodes are still changed. Any other error ends the command.
 */
export async function forEachNode<T>(
  names: string[],
  change: (name: string) => Promise<T>,
  show: (result: T) => void,
): Promise<T[]> {
  const results: T[] = [];
  for (let at = 0; at < names.length; at += NODES_AT_ONCE) {
    const group = names.slice(at, at + NODES_AT_ONCE);
    const fatal: unknown[] = [];
    for (const [index, outcome] of (await Promise.allSettled(group.map(change))).entries()) {
      if (outcome.status === "fulfilled") {
        results.push(outcome.value);
        show(outcome.value);
      } else if (isAboutNode(outcome.reason))
        printNodeError(outcome.reason, names.length > 1 ? group[index] : undefined);
      else fatal.push(outcome.reason);
    }
    if (fatal.length > 0) throw fatal[0];
  }
  return results;
}

function isAboutNode(error: unknown): error is DunlinError {
  return error instanceof DunlinError && ["NotFound", "ValidationError"].includes(error.code);
}

function printNodeError(error: DunlinError, name: string | undefined): void {
  const { code, message, hint } = error;
  const lacksName = name !== undefined && !message.includes(name);
  printError(lacksName ? new DunlinError(code, `${name}: ${message}`, hint) : error);
  process.exitCode = exitCodeFor(error);
}
