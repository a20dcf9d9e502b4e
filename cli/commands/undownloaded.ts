import { plural } from "../../core/base/messages.ts";
import { formatBytes } from "../../core/base/units.ts";
import { shortId } from "../../core/model/job.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printList, printOutput } from "../terminal/output.ts";
import { clientFor } from "./connect.ts";

export async function listUndownloaded(flags: ClientFlags): Promise<void> {
  printList(flags, await clientFor(flags).undownloaded(), {
    none: "No result waits to be downloaded.",
    header: ["ID", "NAME", "NAMESPACE", "RESULTS", "SIZE"],
    rowOf: ({ JobID, Name, Namespace, Count, Size }) => [
      shortId(JobID),
      Name,
      Namespace,
      String(Count),
      formatBytes(Size),
    ],
  });
}

export async function discardUndownloaded(id: string, flags: ClientFlags): Promise<void> {
  const discarded = await clientFor(flags).discardUndownloaded(id);
  const { Count, Name, Size } = discarded;
  const what = `${plural(Count, "undownloaded result")} of ${Name}`;
  printOutput(flags, discarded, `Discarded ${what} (${formatBytes(Size)}).`);
}
