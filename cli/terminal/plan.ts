import type { PlanReply } from "../../core/api/replies/index.ts";
import { listSome } from "../../core/base/messages.ts";
import { formatBytes } from "../../core/base/units.ts";
import { summaryLines, wordsOf } from "./outcomes.ts";
import { print, printStderr, printWarnings, sentence } from "./print.ts";
import { table } from "./table.ts";

const ROWS_SHOWN_MAX = 40;

export function printPlan({ Message, Summary, Items, Warnings }: PlanReply): void {
  printWarnings(Warnings);
  print(sentence(Message));
  if (Items.length > ROWS_SHOWN_MAX) {
    print("", ...summaryLines(Summary));
    printStderr("", "`dunlin job plan --output json` has a row for each node.");
  } else if (Items.length > 0) {
    const rows = Items.map(({ NodeID, State, Partitions, FetchBytes, Reason }) => [
      NodeID,
      wordsOf(State),
      listSome(Partitions.map(String), 4, ",") || "-",
      FetchBytes === undefined ? "-" : formatBytes(FetchBytes),
      Reason,
    ]);
    print("", ...table([["NODE", "VERDICT", "PARTITIONS", "TO FETCH", "REASON"], ...rows]));
  }
}
