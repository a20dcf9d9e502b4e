import type { FleetEvent } from "../../core/api/fleet-event.ts";
import { shortId, statusLine } from "../../core/model/job.ts";
import { VERSION } from "../../core/platform/package.ts";
import type { ClientFlags } from "../settings/options.ts";
import { EXIT_CODES } from "../terminal/exit-codes.ts";
import { printData, printList, printOutput } from "../terminal/output.ts";
import { formatTime, print, printStderr } from "../terminal/print.ts";
import { fieldTable } from "../terminal/table.ts";
import { clientFor } from "./connect.ts";

interface EventFlags extends ClientFlags {
  job?: string;
  jobSet?: string;
  node?: string;
  kind?: string;
  after?: string;
}

const STREAM_NOTICES = {
  open: "Watching.",
  gap: "Some events were missed: they are no longer stored, or a backup was restored.",
  lost: "Lost the orchestrator; waiting for it.",
};

export async function watchEvents(flags: EventFlags): Promise<void> {
  const { job, jobSet, node, kind, after } = flags;
  for await (const item of clientFor(flags).events({ job, job_set: jobSet, node, kind, after })) {
    if (item.type !== "event") printStderr(STREAM_NOTICES[item.type]);
    else if (flags.output === "table") print(lineOf(item.event));
    else printData(flags, { ID: item.id, ...item.event }, { isStream: true });
  }
}

function lineOf(event: FleetEvent): string {
  const { Time, Kind, State, Message, JobID = "", JobName, NodeID, By } = event;
  const subject = Kind === "node" ? NodeID : JobName === JobID ? shortId(JobID) : JobName;
  const text = statusLine(State, Message);
  return `${formatTime(Time)}  ${Kind.padEnd(9)}  ${subject}  ${text}${By ? `, by ${By}` : ""}`;
}

export async function showMetrics(flags: ClientFlags): Promise<void> {
  print((await clientFor(flags).metrics()).trimEnd().split("\n"));
}

export async function listNotifications(
  flags: ClientFlags & { job?: string; limit: number },
): Promise<void> {
  const notifications = await clientFor(flags).notifications(flags.job, flags.limit);
  printList(flags, notifications, "No notifications.", (notification) => ({
    TIME: formatTime(notification.CreatedAt),
    ON: notification.Type,
    JOB: shortId(notification.JobID ?? "-"),
    URL: notification.URL,
    STATE: notification.State,
    TRIES: notification.Attempts,
    PROBLEM: notification.Problem ?? "",
  }));
}

export async function showSigningKey(
  flags: ClientFlags & { fleet?: boolean; rotate?: boolean },
): Promise<void> {
  const Key = await clientFor(flags).signingKey({ Fleet: flags.fleet, Rotate: flags.rotate });
  printOutput(flags, { Key }, Key);
}

export async function showFleet(
  flags: ClientFlags & { labels: string[]; search?: string },
): Promise<void> {
  const { Items } = await clientFor(flags).fleet({ labels: flags.labels, search: flags.search });
  printList(flags, Items, "No nodes.", (node) => ({
    NAME: node.NodeID,
    STATE: node.State,
    RUNNING: node.Executions ?? "-",
    LOAD: node.Load ?? "-",
    CELSIUS: node.TemperatureC ?? "-",
    CONCERN: node.Concern ?? "",
  }));
}

export async function showCaller(flags: ClientFlags): Promise<void> {
  const caller = await clientFor(flags).caller();
  printOutput(
    flags,
    caller,
    ...fieldTable([
      ["Name", caller.Name],
      ["Role", caller.Role],
      ["Namespaces", caller.Namespaces.join(", ") || "all"],
    ]),
  );
}

export async function showVersions(flags: ClientFlags): Promise<void> {
  const versions = {
    Client: `v${VERSION}`,
    Orchestrator: (await clientFor(flags).version()).GitVersion,
  };
  printOutput(flags, versions, ...fieldTable(Object.entries(versions)));
}

export async function showReadiness(flags: ClientFlags): Promise<void> {
  const reply = await clientFor(flags).readiness();
  printOutput(
    flags,
    reply,
    ...fieldTable(
      Object.entries(reply.Checks).map(([name, isGood]) => [name, isGood ? "ok" : "problem"]),
    ),
  );
  if (reply.Status !== "OK") process.exitCode = EXIT_CODES.ServiceUnavailable;
}

export async function showOpenApi(flags: ClientFlags): Promise<void> {
  printData(flags, await clientFor(flags).openApi());
}
