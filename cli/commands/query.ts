import { cellText } from "../../core/api/query/cells.ts";
import { csvLine } from "../../core/api/query/csv.ts";
import { missingNodes, unreadableRows } from "../../core/api/query/gaps.ts";
import { tablesFrom } from "../../core/api/query/table-settings.ts";
import type { QueryReply } from "../../core/api/replies/index.ts";
import { invalid } from "../../core/base/errors.ts";
import type { QueryInput } from "../client/inputs.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printData } from "../terminal/output.ts";
import { print, printStderr } from "../terminal/print.ts";
import { table } from "../terminal/table.ts";
import { clientFor } from "./connect.ts";

interface QueryFlags extends Omit<ClientFlags, "output"> {
  output: ClientFlags["output"] | "csv";
  table: string[];
  selector: string[];
  node: string[];
  merge?: string;
  allowPartial?: boolean;
  queueTimeout?: string;
  timeout?: string;
  maxRows?: number;
  memory?: string;
  disk?: string;
  queue?: string;
}

export async function runQuery(Query: string, flags: QueryFlags): Promise<void> {
  // An unset shell variable must not silently give the nodes' rows in place of the merged ones.
  if (flags.merge === "") throw invalid("--merge is empty", "Give a statement, or leave it out.");
  const reply = await clientFor(flags).query({
    Query,
    Tables: tablesFrom(flags.table) as QueryInput["Tables"],
    Merge: flags.merge,
    Selector: flags.selector,
    Nodes: flags.node.length > 0 ? flags.node : undefined,
    MaxRows: flags.maxRows,
    Timeout: flags.timeout,
    QueueTimeout: flags.queueTimeout,
    Memory: flags.memory,
    Disk: flags.disk,
    Queue: flags.queue,
  });
  const { Answered, Missing } = reply;
  const isAccepted = Missing.length === 0 || (flags.allowPartial && Answered.length > 0);
  if (!isAccepted) process.exitCode = 1;
  printAnswer(reply, flags);
  for (const gap of [unreadableRows(reply), missingNodes(reply)])
    if (gap) printStderr(`${gap.title}:`, ...gap.details.map((line) => `  ${line}`));
  if (!isAccepted && Answered.length > 0)
    printStderr(
      "Hint: To accept such an answer, add --allow-partial. To wait for an offline node, add --queue-timeout.",
    );
}

function printAnswer(reply: QueryReply, { output }: QueryFlags): void {
  const rows = [reply.Columns, ...reply.Rows];
  if (output === "json" || output === "yaml") printData({ output }, reply);
  else if (reply.Answered.length === 0) return;
  else if (output === "table") print(table(rows.map((row) => row.map(cellText))));
  // As with a task's output, only a terminal gets control characters as escapes.
  else print(rows.map(csvLine).map((line) => (process.stdout.isTTY ? line : { escaped: line })));
}
