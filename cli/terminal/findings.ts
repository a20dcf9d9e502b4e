import type { CheckUpReply } from "../../core/api/replies/index.ts";
import type { OutputFlags } from "./output.ts";
import { answer } from "./output.ts";
import { sentence } from "./print.ts";
import { table } from "./table.ts";

/** Sets the exit code too. */
export function printFindings(flags: OutputFlags, findings: CheckUpReply["Items"]): void {
  const items = findings.map((item) => ({ ...item, Message: sentence(item.Message) }));
  const rows = items.flatMap(({ Check, Status, Message, Fix }) => [
    [Status, Check, Message],
    ...(Fix ? [["", "", `Fix: ${Fix}`]] : []),
  ]);
  answer(flags, items, ...table(rows));
  if (items.some(({ Status }) => Status === "problem")) process.exitCode = 1;
}
