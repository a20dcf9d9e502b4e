import { DunlinError } from "../../core/base/errors.ts";
import { shortId } from "../../core/model/job.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import { formatLogLine } from "../../core/platform/logger.ts";
import { LOG_EXCERPT } from "../../core/protocol/messages.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printData, printFindings, printList } from "../terminal/output.ts";
import { formatTime, print, printStderr, sentence } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";

/** Each poll costs a round trip on the device's link. */
const FOLLOW_INTERVAL_MS = 2000;

export async function showNodeLogs(
  name: string,
  flags: ClientFlags & { lines: number; follow?: boolean },
): Promise<void> {
  const client = clientFor(flags);
  let reply = await client.nodeLogs(name, { lines: flags.lines });
  for (let isUnreachable = false; ; ) {
    for (const line of reply.Lines) show(line, flags);
    if (!flags.follow) return;
    await sleep(systemClock, FOLLOW_INTERVAL_MS);
    try {
      reply = await client.nodeLogs(name, { lines: LOG_EXCERPT.linesMax, after: reply.Next });
      isUnreachable = false;
    } catch (error) {
      if (!(error instanceof DunlinError && (error.retryable || error.code === "BadRequest")))
        throw error;
      if (!isUnreachable) printStderr(`${sentence(error.message)} Waiting for it.`);
      [reply, isUnreachable] = [{ ...reply, Lines: [] }, true];
    }
  }
}

export async function checkNode(name: string, flags: ClientFlags): Promise<void> {
  printFindings(flags, await clientFor(flags).checkNode(name));
}

/** A truncated line is no longer JSON. */
function show(line: string, flags: ClientFlags): void {
  let [entry, text]: [unknown, string] = [{ msg: line }, line];
  try {
    [entry, text] = [JSON.parse(line), formatLogLine(line, formatTime)];
  } catch {
    // The line is shown unchanged.
  }
  if (flags.output === "table") print(text);
  else printData(flags, entry, { isStream: true });
}

export async function showVitals(name: string, flags: ClientFlags): Promise<void> {
  printList(flags, await clientFor(flags).vitals(name), "No readings yet.", (reading) => ({
    TIME: formatTime(reading.Time),
    LOAD: reading.Load ?? "-",
    CELSIUS: reading.TemperatureC ?? "-",
  }));
}

export async function listNodeExecutions(name: string, flags: ClientFlags): Promise<void> {
  const executions = await clientFor(flags).nodeExecutions(name);
  printList(flags, executions, "It has run nothing lately.", (execution) => ({
    ID: shortId(execution.ID),
    JOB: execution.JobName === execution.JobID ? shortId(execution.JobID) : execution.JobName,
    STATE: execution.ComputeState.Name,
    SINCE: formatTime(execution.ModifyTime / 1e6),
    MESSAGE: execution.ComputeState.Message,
  }));
}
