import type { Missing } from "../../core/api/replies/index.ts";
import { formatDuration } from "../../core/base/duration.ts";
import { escapeControls } from "../../core/base/escape-controls.ts";
import { plural, shortened } from "../../core/base/messages.ts";
import { formatRate } from "../../core/base/units.ts";
import type { ClientFlags } from "../settings/options.ts";
import { isConfirmed } from "../terminal/confirm.ts";
import { printList, printOutput } from "../terminal/output.ts";
import { formatTime, print, printStderr, printWarnings } from "../terminal/print.ts";
import { table } from "../terminal/table.ts";
import { clientFor } from "./connect.ts";

const FAILURES_SHOWN_MAX = 10;
const TEXT_SHOWN_MAX = 60;
const NOT_ACTIVE = "The trigger is not active on any node.";

type NodeFlags = ClientFlags & { node?: string };

export async function showTrigger(
  id: string,
  flags: NodeFlags & { history?: boolean },
): Promise<void> {
  if (flags.history) return showHistory(id, flags);
  const all = await clientFor(flags).trigger(id);
  const stats = all.filter(({ NodeID }) => NodeID === (flags.node ?? NodeID));
  const time = (at: string | undefined): string => (at ? formatTime(at) : "-");
  printList(
    flags,
    stats,
    flags.node ? `The trigger is not active on ${flags.node}.` : NOT_ACTIVE,
    (stat) => ({
      "FIRED BY": stat.NodeID || "the orchestrator",
      RUNS: stat.Runs,
      // A schedule says more than its rate does.
      RATE: stat.NextRun ? undefined : rateOf(stat),
      FAILED: stat.Failed,
      DROPPED: stat.Dropped,
      QUEUED: stat.Queue ? stat.Queue.Waiting + stat.Queue.Unsent : "-",
      OLDEST: ageOf(stat.Queue),
      "LAST RUN": time(stat.LastRun),
      "NEXT RUN": stat.WaitsBecause ? `waits, since ${stat.WaitsBecause}` : time(stat.NextRun),
    }),
  );
  const failures = stats
    .flatMap(({ NodeID, Failures }) =>
      Failures.map(({ Time, Message }) => [formatTime(Time), NodeID, Message]),
    )
    .sort()
    .slice(-FAILURES_SHOWN_MAX);
  if (flags.output === "table" && failures.length > 0)
    print("", "Latest failures", ...table(failures, "  "));
}

async function showHistory(id: string, flags: NodeFlags): Promise<void> {
  const samples = await clientFor(flags).triggerHistory(id, flags.node);
  printList(flags, samples, "No node has reported yet.", (sample) => ({
    TIME: formatTime(sample.Time),
    RATE: rateOf(sample),
    FAILED: sample.Failed,
    DROPPED: sample.Dropped,
    QUEUED: sample.Queued,
    OLDEST: ageOf(sample),
  }));
}

function rateOf({ RunsPerSecond }: { RunsPerSecond?: number }): string | undefined {
  return RunsPerSecond === undefined ? undefined : formatRate(RunsPerSecond);
}

function ageOf({ OldestAgeSeconds }: { OldestAgeSeconds?: number } = {}): string | undefined {
  return OldestAgeSeconds ? formatDuration(OldestAgeSeconds * 1000) : undefined;
}

export async function listFailed(id: string, flags: NodeFlags & { limit: number }): Promise<void> {
  const { Items, Missing } = await clientFor(flags).failedMessages(id, flags);
  printList(flags, Items, "No failed messages.", (message) => ({
    ARRIVED: formatTime(message.Time),
    NODE: message.NodeID,
    VERSION: message.JobVersion,
    TOPIC: shortened(message.Topic, TEXT_SHOWN_MAX),
    PAYLOAD:
      message.Text === undefined
        ? `(${plural(message.Size, "byte")})`
        : shortened(message.Text, TEXT_SHOWN_MAX),
    REASON: message.Reason,
  }));
  warnOf(Missing);
}

export async function changeFailed(
  action: "replay" | "discard",
  id: string,
  flags: NodeFlags,
): Promise<void> {
  const reply = await clientFor(flags)[`${action}FailedMessages`](id, flags.node);
  const verb = action === "replay" ? "Replaying" : "Discarded";
  const lines = reply.Items.filter(({ Messages }) => Messages > 0).map(
    ({ NodeID, Messages }) => `${verb} ${plural(Messages, "message")} on ${NodeID}.`,
  );
  const none = reply.Missing.length > 0 ? [] : ["No failed messages."];
  printOutput(flags, reply, ...(lines.length > 0 ? lines : none));
  warnOf(reply.Missing);
}

export async function showState(id: string, flags: NodeFlags): Promise<void> {
  const { Items, Missing } = await clientFor(flags).handlerStates(id, flags.node);
  const lines = Items.map(({ NodeID, Text }) => ({
    // Parsed JSON has raw control characters only as white space.
    escaped: `${flags.node ? "" : `${NodeID}: `}${escapeControls(Text.replace(/[\t\n\r]/g, ""))}`,
  }));
  printOutput(flags, Items, ...lines);
  if (Items.length + Missing.length === 0) printStderr(NOT_ACTIVE);
  warnOf(Missing);
}

export async function resetState(id: string, flags: NodeFlags & { yes?: boolean }): Promise<void> {
  if (!(await isConfirmed(`delete the state of ${id} on ${flags.node ?? "every node"}`, flags))) {
    printStderr("Nothing was reset.");
    process.exitCode = 1;
    return;
  }
  const reply = await clientFor(flags).resetHandlerStates(id, flags.node);
  printOutput(flags, reply, ...reply.Items.map(({ NodeID }) => `Reset the state on ${NodeID}.`));
  if (reply.Items.length + reply.Missing.length === 0) printStderr(NOT_ACTIVE);
  warnOf(reply.Missing);
}

function warnOf(missing: Missing): void {
  if (missing.length === 0) return;
  printWarnings(missing.map(({ NodeID, Reason }) => `${NodeID} ${Reason}.`));
  process.exitCode = 1;
}
