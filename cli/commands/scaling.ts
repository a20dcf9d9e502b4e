import { formatDuration } from "../../core/base/duration.ts";
import { listSome } from "../../core/base/messages.ts";
import { formatCompute } from "../../core/model/resources.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printList } from "../terminal/output.ts";
import { clientFor } from "./connect.ts";

const NODES_NAMED_MAX = 3;

export async function showScaling(
  flags: ClientFlags & { idleFor?: string; disconnectedFor?: string },
): Promise<void> {
  const query = { idle_for: flags.idleFor, disconnected_for: flags.disconnectedFor };
  printList(flags, await clientFor(flags).scaling(query), {
    none: "No pools.",
    header: ["POOL", "NODES", "MORE WANTED", "WAITING WORK", "IDLE", "DISCONNECTED"],
    rowOf: ({ Pool, Nodes, NodesWanted, Waiting, Idle, Disconnected }) => [
      Pool,
      String(Nodes),
      String(NodesWanted),
      formatCompute(Waiting),
      ...[Idle, Disconnected].map(listNodeDurations),
    ],
  });
}

function listNodeDurations(nodes: { NodeID: string; Seconds: number }[]): string {
  const each = nodes.map(({ NodeID, Seconds }) => `${NodeID} (${formatDuration(Seconds * 1000)})`);
  return listSome(each, NODES_NAMED_MAX) || "none";
}
