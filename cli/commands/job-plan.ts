import { formatBytes } from "../../core/model/resources.ts";
import { listSome } from "../../core/model/wording.ts";
import type { PlanReply } from "../../orchestrator/api/plan-route.ts";
import { clientFor } from "../api-client.ts";
import { readJobFile } from "../job-file.ts";
import type { OutputFlags } from "../options.ts";
import { summaryLines, wordsOf } from "../terminal/outcomes.ts";
import { print, printJson, remark, sentence, table } from "../terminal/print.ts";

const ROWS_SHOWN_MAX = 40;

export async function planJob(path: string, flags: OutputFlags): Promise<void> {
  const { text, uploads } = await readJobFile(path);
  const plan = await clientFor(flags).plan(text, uploads);
  if (flags.output === "json") printJson(plan);
  else printPlan(plan);
}

export function printPlan({ Message, Summary, Items, Warnings }: PlanReply): void {
  remark(...Warnings.map((warning) => `Warning: ${warning}`));
  print(sentence(Message));
  if (Items.length > ROWS_SHOWN_MAX) {
    print("", ...summaryLines(Summary));
    remark("", "`dunlin job plan --output json` has a row for each node.");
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
