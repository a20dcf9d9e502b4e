import type { RolloutReply } from "../../core/api/replies/index.ts";
import { listSome, plural } from "../../core/base/messages.ts";
import { hasEnded, statusLine } from "../../core/model/job.ts";
import type { RolloutAction } from "../../core/model/rollout.ts";
import { isReplaced } from "../../core/model/status-messages.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import type { ClientFlags } from "../settings/options.ts";
import { colouredDiff } from "../terminal/diff.ts";
import { showNodeProgress, summaryLines } from "../terminal/outcomes.ts";
import { printData, printList, printOutput } from "../terminal/output.ts";
import { formatTime, type Line, print, printStderr, sentence } from "../terminal/print.ts";
import { hasStatusLine } from "../terminal/status-line.ts";
import { clientFor } from "./connect.ts";

const WATCH_INTERVAL_MS = 500;

export async function listVersions(id: string, flags: ClientFlags): Promise<void> {
  printList(flags, await clientFor(flags).versions(id), "No versions.", (version) => ({
    VERSION: version.Version,
    STATE: isReplaced(version.State.Message) ? "Replaced" : version.State.StateType,
    "LAST CHANGE": formatTime(version.ModifyTime / 1e6),
    "WHAT IT CHANGED":
      version.Reverted ?? (version.Changes ? listSome(version.Changes, 3) || "nothing" : "-"),
  }));
}

export async function showDiff(id: string, flags: ClientFlags & { from?: number }): Promise<void> {
  const diff = await clientFor(flags).diff(id, flags.from);
  if (flags.output !== "table") printData(flags, diff);
  else if (diff.Items.length === 0)
    printStderr(`Versions ${diff.From} and ${diff.To} are the same.`);
  else {
    print(`--- version ${diff.From}`, `+++ version ${diff.To}`);
    print(colouredDiff(diff.Items));
  }
}

export async function revert(id: string, flags: ClientFlags & { to?: number }): Promise<void> {
  const reply = await clientFor(flags).revert(id, flags.to);
  const { JobVersion, Changes = [] } = reply;
  printOutput(
    flags,
    reply,
    `Made version ${JobVersion}, which changes ${plural(Changes.length, "field")} back.`,
  );
}

export async function showRollout(
  id: string,
  flags: ClientFlags & { watch?: boolean },
): Promise<void> {
  const client = clientFor(flags);
  let shown = "";
  let firstVersion: number | undefined;
  for (;;) {
    const reply = await client.rollout(id);
    firstVersion ??= reply.Version;
    const lines = describe(reply);
    const keepsWatching = flags.watch && reply.Rollout && reply.Rollout.PausedBecause === undefined;
    const isTable = flags.output === "table";
    // A terminal's status line shows the nodes, so there only the reason for a long wait is printed.
    const isLongWait = reply.Rollout?.WaitsBecause ?? reply.Rollout?.MonitoredUntil;
    const update = keepsWatching && hasStatusLine() ? lines.slice(0, isLongWait ? 1 : 0) : lines;
    if (isTable && update.length > 0 && JSON.stringify(update) !== shown) print(...update);
    shown = JSON.stringify(update);
    if (!keepsWatching) {
      if (!isTable) printData(flags, reply);
      if (hasFailed(reply, firstVersion)) process.exitCode = 1;
      return;
    }
    showNodeProgress(reply.Summary, ["Waiting", "Starting"]);
    await sleep(systemClock, WATCH_INTERVAL_MS);
  }
}

export async function controlRollout(
  action: RolloutAction,
  id: string,
  flags: ClientFlags & { all?: boolean },
): Promise<void> {
  const reply = await clientFor(flags).steerRollout(id, action, flags.all);
  printOutput(flags, reply, ...describe(reply));
}

/** A requested revert counts as a failure only if it replaced the version being watched. */
function hasFailed(reply: RolloutReply, watchedVersion: number): boolean {
  if (reply.Rollout?.PausedBecause !== undefined || hasEnded(reply.State)) return true;
  if (reply.Summary.some(({ State }) => State === "Failed")) return true;
  const isRequested = reply.RevertedOnRequest === true && reply.Version === watchedVersion;
  return reply.Reverted !== undefined && !isRequested;
}

function statusOf(rollout: RolloutReply["Rollout"]): string {
  if (!rollout) return "has no rollout under way";
  const { Phase, StableVersion, PausedBecause, WaitsBecause, MonitoredUntil } = rollout;
  if (PausedBecause !== undefined) return `is paused, because ${PausedBecause}`;
  if (MonitoredUntil !== undefined)
    return `has replaced version ${StableVersion}, and is monitored for failures until ${formatTime(MonitoredUntil)}`;
  const replacing = `is replacing version ${StableVersion}, ${Phase === "Canary" ? "at the canary" : "in waves"}`;
  return WaitsBecause === undefined ? replacing : `${replacing}. It waits, because ${WaitsBecause}`;
}

function describe({ Version, State, Message, Rollout, Reverted, Summary }: RolloutReply): Line[] {
  if (hasEnded(State))
    return [sentence(`Version ${Version} no longer runs. ${statusLine(State, Message)}`)];
  return [
    sentence(`Version ${Version} ${statusOf(Rollout)}`),
    ...(Reverted ? [sentence(Reverted)] : []),
    ...summaryLines(Summary),
  ];
}
