import { shortId } from "../../core/model/job.ts";
import { listSome, plural } from "../../core/model/wording.ts";
import { clientFor } from "../api-client.ts";
import type { ClientFlags, OutputFlags } from "../options.ts";
import { formatTime, print, printJson, remark, table } from "../terminal/print.ts";

export async function listHeldBids(flags: OutputFlags): Promise<void> {
  const bids = await clientFor(flags).heldBids();
  if (flags.output === "json") printJson(bids);
  else if (bids.length === 0) remark("No bid waits for approval.");
  else {
    const rows = bids.map(({ JobID, ID, NodeID, ModifyTime, ComputeState }) => [
      shortId(JobID),
      shortId(ID),
      NodeID,
      formatTime(ModifyTime / 1e6),
      ComputeState.Message,
    ]);
    print(...table([["JOB", "EXECUTION", "NODE", "SINCE", "REASON"], ...rows]));
  }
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
  print(`${verb} ${plural(Items.length, "bid")}, from ${listSome(nodeIds, 5)}.`);
}
