import { listSome, plural } from "../../core/base/messages.ts";
import { shortId } from "../../core/model/job.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printList, printOutput } from "../terminal/output.ts";
import { formatTime } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";

export async function listHeldBids(flags: ClientFlags): Promise<void> {
  printList(flags, await clientFor(flags).heldBids(), {
    none: "No bid waits for approval.",
    header: ["JOB", "EXECUTION", "NODE", "SINCE", "REASON"],
    rowOf: ({ JobID, ID, NodeID, ModifyTime, ComputeState }) => [
      shortId(JobID),
      shortId(ID),
      NodeID,
      formatTime(ModifyTime / 1e6),
      ComputeState.Message,
    ],
  });
}

export async function decideBids(
  Action: "approve" | "reject",
  id: string,
  flags: ClientFlags & { node?: string; execution?: string; reason?: string },
): Promise<void> {
  const { node: NodeID, execution: ExecutionID, reason: Reason } = flags;
  const { Items } = await clientFor(flags).decideBids(id, { Action, NodeID, ExecutionID, Reason });
  const nodeIds = [...new Set(Items.map((bid) => bid.NodeID))];
  const verb = Action === "approve" ? "Approved" : "Rejected";
  printOutput(
    flags,
    Items,
    `${verb} ${plural(Items.length, "bid")}, from ${listSome(nodeIds, 5)}.`,
  );
}
