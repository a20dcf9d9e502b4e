import { parsePairs } from "../../core/model/selectors.ts";
import { formatTaints } from "../../core/model/taints.ts";
import { plural } from "../../core/model/wording.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import type { NodeStateView } from "../../orchestrator/api/replies/index.ts";
import { clientFor } from "../connect.ts";
import type { ClientFlags } from "../options.ts";
import { answer } from "../terminal/output.ts";
import { formatLabels, print, remark } from "../terminal/print.ts";

const DRAIN_CHECK_MS = 500;

export async function edit(
  kind: "label" | "taint",
  name: string,
  changes: string[],
  flags: ClientFlags,
): Promise<void> {
  const isRemoval = (change: string): boolean => /^[^=]+-$/.test(change);
  const pairs = changes.filter((change) => !isRemoval(change));
  const { Info, Taints } = await clientFor(flags).arrangeNode(name, `${kind}s`, {
    Set: parsePairs(
      pairs.map((pair) => (kind === "taint" && !pair.includes("=") ? `${pair}=` : pair)),
    ),
    Remove: changes.filter(isRemoval).map((change) => change.slice(0, -1)),
  });
  answer(
    flags,
    kind === "label" ? Info.Labels : Taints,
    `${Info.NodeID} has the ${kind}s: ${(kind === "label" ? formatLabels(Info.Labels) : formatTaints(Taints)) || "none"}`,
  );
}

export async function setCordon(
  action: "cordon" | "uncordon",
  names: string[],
  flags: ClientFlags,
): Promise<void> {
  const nodes: NodeStateView[] = [];
  for (const name of names) {
    const node = await clientFor(flags).arrangeNode(name, action);
    nodes.push(node);
    if (flags.output === "table") print(`${node.Info.NodeID} is ${node.Scheduling.toLowerCase()}.`);
  }
  answer(flags, nodes);
}

export async function drain(
  reference: string,
  flags: ClientFlags & { deadline?: string; detach?: boolean },
): Promise<void> {
  const client = clientFor(flags);
  let node = await client.arrangeNode(reference, "drain", { Deadline: flags.deadline });
  const name = node.Info.NodeID;
  for (
    let said = 0;
    !flags.detach && node.Scheduling === "Draining";
    node = await client.node(name)
  ) {
    const left = node.Info.ComputeNodeInfo.RunningExecutions;
    if (left !== said) remark(`${name} has ${plural(left, "execution")} left.`);
    said = left;
    await sleep(systemClock, DRAIN_CHECK_MS);
  }
  answer(flags, node, `${name} is ${node.Scheduling.toLowerCase()}.`);
}
