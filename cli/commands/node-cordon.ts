import type { NodeStateView } from "../../core/api/replies/index.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { plural } from "../../core/base/messages.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printOutput } from "../terminal/output.ts";
import { formatTime, print, printStderr } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";
import { chosenNodes, forEachNode, type SelectionFlags } from "./node-selection.ts";

const DRAIN_CHECK_MS = 500;

export async function setCordon(
  action: "cordon" | "uncordon",
  names: string[],
  flags: SelectionFlags,
): Promise<void> {
  const nodes = await forEachNode(await chosenNodes(names, flags), async (name) => {
    const node = await clientFor(flags).arrangeNode(name, action);
    if (flags.output === "table") print(`${node.Info.NodeID} is ${node.Scheduling.toLowerCase()}.`);
    return node;
  });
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
  for (
    let lastPrinted = 0;
    !flags.detach && node.Scheduling === "Draining";
    node = await sameDevice()
  ) {
    const left = node.Info.ComputeNodeInfo.RunningExecutions;
    if (left !== lastPrinted) printStderr(`${name} has ${plural(left, "execution")} left.`);
    lastPrinted = left;
    await sleep(systemClock, DRAIN_CHECK_MS);
  }
  printOutput(flags, node, `${name} is ${node.Scheduling.toLowerCase()}.`);
}
