import { listSome, plural } from "../../core/base/messages.ts";
import { shortId } from "../../core/model/job.ts";
import type { JobMove } from "../client/inputs.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printList, printOutput } from "../terminal/output.ts";
import { formatTime } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";

type MoveFlags = ClientFlags & Partial<Record<"aheadOf" | "behind" | "priority", string>>;

export async function moveJob(id: string, flags: MoveFlags): Promise<void> {
  const move = { AheadOf: flags.aheadOf, Behind: flags.behind, Priority: flags.priority };
  const { Job } = await clientFor(flags).move(id, move as JobMove);
  const position = Job.Position === undefined ? "" : `, and position ${Job.Position} in its queue`;
  printOutput(flags, Job, `${id} has priority ${Job.Priority}${position}.`);
}

export async function preemptJob(
  id: string,
  flags: ClientFlags & { reason?: string },
): Promise<void> {
  const reply = await clientFor(flags).preempt(id, flags.reason);
  printOutput(flags, reply, `Preempted ${plural(reply.Executions, "execution")} of ${id}.`);
}

export async function listHeldBids(flags: ClientFlags): Promise<void> {
  printList(flags, await clientFor(flags).heldBids(), "No bid waits for approval.", (bid) => ({
    JOB: shortId(bid.JobID),
    EXECUTION: shortId(bid.ID),
    NODE: bid.NodeID,
    SINCE: formatTime(bid.ModifyTime / 1e6),
    REASON: bid.ComputeState.Message,
  }));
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
