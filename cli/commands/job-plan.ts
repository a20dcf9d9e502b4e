import { formatBytes } from "../../core/model/resources.ts";
import { listSome } from "../../core/model/wording.ts";
import type { PlanReply } from "../../orchestrator/api/replies/index.ts";
import { clientFor } from "../connect.ts";
import { readJobFile } from "../job-file.ts";
import type { ClientFlags } from "../options.ts";
import { summaryLines, wordsOf } from "../terminal/outcomes.ts";
import { printData } from "../terminal/output.ts";
import { print, remark, sentence } from "../terminal/print.ts";
import { table } from "../terminal/table.ts";

const ROWS_SHOWN_MAX = 40;

export async function planJob(path: string, flags: ClientFlags): Promise<void> {
  const jobs = await readJobFile(path);
  for (const { text, uploads } of jobs) {
    const plan = await clientFor(flags).plan(text, uploads);
    if (flags.output !== "table") printData(flags, plan, { isStream: jobs.length > 1 });
    else printPlan(plan);
  }
}

export async function compareJob(path: string, flags: ClientFlags): Promise<void> {
  const jobs = await readJobFile(path);
  for (const { text, uploads, spec } of jobs) {
    const reply = await clientFor(flags).compare(text, uploads);
    remark(...reply.Warnings.map((warning) => `Warning: ${warning}`));
    if (flags.output !== "table") printData(flags, reply, { isStream: jobs.length > 1 });
    else if (reply.Diff === "") remark(`Nothing would change in ${spec.Name}.`);
    else
      print(
        ...(jobs.length > 1 ? [`=== ${spec.Name ?? "A new job"}`] : []),
        ...reply.Diff.trimEnd().split("\n"),
      );
  }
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
