import { plural } from "../../core/base/messages.ts";
import type { JobMove } from "../client/inputs.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printOutput } from "../terminal/output.ts";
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
