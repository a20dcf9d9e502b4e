import type { CheckUpReply } from "../../core/api/replies/index.ts";
import { type OutputFlags, printOutput } from "./output.ts";
import { sentence } from "./print.ts";
import { table } from "./table.ts";

/** Prints the doctor's findings, and sets the exit code if one is a problem. */
export function printFindings(flags: OutputFlags, findings: CheckUpReply["Items"]): void {
  const items = findings.map((item) => ({ ...item, Message: sentence(item.Message) }));
  const rows = items.flatMap(({ Check, Status, Message, Fix }) => [
    [Status, Check, Message],
    ...(Fix ? [["", "", `Fix: ${Fix}`]] : []),
  ]);
  printOutput(flags, items, ...table(rows));
  if (items.some(({ Status }) => Status === "problem")) process.exitCode = 1;
}
