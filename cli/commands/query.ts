import { cellText } from "../../core/api/query/cells.ts";
import { csvLine } from "../../core/api/query/csv.ts";
import { missingNodes, unreadableRows } from "../../core/api/query/gaps.ts";
import { tablesFrom } from "../../core/api/query/table-settings.ts";
import type { QueryReply } from "../../core/api/replies/index.ts";
import { invalid } from "../../core/base/errors.ts";
import type { QueryInput } from "../client/inputs.ts";
import type { ClientFlags } from "../settings/options.ts";
import { type Line, print, printStderr } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";

/** A call can take only so many arguments. */
const LINES_PER_WRITE = 10_000;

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
  await printAnswer(reply, flags);
  for (const gap of [unreadableRows(reply), missingNodes(reply)])
    if (gap) printStderr(`${gap.title}:`, ...gap.details.map((line) => `  ${line}`));
  if (!isAccepted && Answered.length > 0)
    printStderr(
      "Hint: To accept such an answer, add --allow-partial. To wait for an offline node, add --queue-timeout.",
    );
}

/** Each format's libraries are loaded only if it is used, since loading them takes longer than a small query. */
async function printAnswer(reply: QueryReply, { output }: QueryFlags): Promise<void> {
  if (output === "json" || output === "yaml")
    return (await import("../terminal/output.ts")).printData({ output }, reply);
  if (reply.Answered.length === 0) return;
  const rows = [reply.Columns, ...reply.Rows];
  const lines: Line[] =
    output === "csv"
      ? // As with a task's output, only a terminal gets control characters as escapes.
        rows.map(csvLine).map((line) => (process.stdout.isTTY ? line : { escaped: line }))
      : (await import("../terminal/table.ts")).table(rows.map((row) => row.map(cellText)));
  for (let at = 0; at < lines.length; at += LINES_PER_WRITE)
    print(...lines.slice(at, at + LINES_PER_WRITE));
}
