import { isPerNode, shortId, statusLine } from "../../core/model/job.ts";
import { formatBytes } from "../../core/model/resources.ts";
import { formatConstraint } from "../../core/model/selectors.ts";
import type { EventView, ExecutionView, JobView } from "../../orchestrator/api/views.ts";
import { clientFor } from "../api-client.ts";
import type { ClientFlags, ListFlags, OutputFlags } from "../options.ts";
import { printLog } from "../terminal/log-output.ts";
import { summaryLines } from "../terminal/outcomes.ts";
import {
  facts,
  formatLabels,
  formatTime,
  print,
  printJson,
  remark,
  sentence,
  table,
} from "../terminal/print.ts";

const EXECUTIONS_SHOWN_MAX = 20;

export async function listJobs(flags: ListFlags): Promise<void> {
  const jobs = await clientFor(flags).jobs({ labels: flags.labels, reverse: true }, flags.limit);
  if (flags.output === "json") printJson(jobs);
  else if (jobs.length === 0) remark("No jobs.");
  else {
    const rows = jobs.map((job) => [
      shortId(job.ID),
      ownName(job) ?? "-",
      job.Namespace,
      job.Type,
      job.State.StateType,
      formatTime(job.CreateTime / 1e6),
    ]);
    print(...table([["ID", "NAME", "NAMESPACE", "TYPE", "STATE", "CREATED"], ...rows]));
  }
}

export async function describeJob(id: string, flags: OutputFlags): Promise<void> {
  const client = clientFor(flags);
  const reply = await client.job(id, { include: "executions,history" });
  if (flags.output === "json") {
    printJson(reply);
    return;
  }
  print(...summaryOf(reply.Job));
  if (isPerNode(reply.Job))
    print("", "Nodes", ...summaryLines(await client.outcomeSummary(reply.Job.ID)));

  const executions = reply.Executions?.Items ?? [];
  const isLarge = executions.length > EXECUTIONS_SHOWN_MAX;
  if (executions.length > 0) {
    const title = isLarge
      ? `The last ${EXECUTIONS_SHOWN_MAX} of ${executions.length} executions`
      : "Executions";
    const header = ["ID", "PARTITION", "NODE", "STATE", "EXIT", "FETCHED", "ON NODE", "MESSAGE"];
    print(
      "",
      title,
      ...table([header, ...executions.slice(-EXECUTIONS_SHOWN_MAX).map(executionRow)], "  "),
    );
  }
  const shown = executions.slice(-EXECUTIONS_SHOWN_MAX);
  printSection("Ports", ["NODE", "NAME", "ADDRESSES"], shown.flatMap(endpointRows));
  printSection(
    "Egress",
    ["EXECUTION", "HOST", "CONNECTIONS", "DENIED", "SENT", "RECEIVED", "TO ALLOW IT"],
    shown.flatMap(egressRows),
  );
  const events = (reply.History?.Items ?? []).filter(({ ExecutionID }) => !isLarge || !ExecutionID);
  print(
    "",
    "History",
    ...table((isLarge ? events.slice(-EXECUTIONS_SHOWN_MAX) : events).map(eventRow), "  "),
  );
}

export async function showNodes(id: string, flags: OutputFlags): Promise<void> {
  const outcomes = await clientFor(flags).outcomes(id);
  if (flags.output === "json") printJson(outcomes);
  else if (outcomes.length === 0) remark("No nodes.");
  else {
    const rows = outcomes.map(({ NodeID, State, ExitCode, ExecutionID, Reason }) => [
      NodeID,
      State,
      String(ExitCode ?? "-"),
      shortId(ExecutionID ?? "-"),
      Reason,
    ]);
    print(...table([["NODE", "STATE", "EXIT", "EXECUTION", "REASON"], ...rows]));
  }
}

export async function showLogs(
  id: string,
  flags: ClientFlags & { follow?: boolean; execution?: string },
): Promise<void> {
  const client = clientFor(flags);
  await printLog(client.logs(id, { follow: flags.follow, execution_id: flags.execution }));
  const { ID, State } = (await client.job(id)).Job;
  if (State.StateType === "Completed" || State.StateType === "Running") return;
  remark(`${shortId(ID)} ${sentence(statusLine(State.StateType, State.Message))}`);
}

export async function stopJob(id: string, flags: ClientFlags & { reason?: string }): Promise<void> {
  const { EvaluationID } = await clientFor(flags).stop(id, flags.reason);
  print(EvaluationID ? `Stopped ${id}.` : `${id} was already stopped.`);
}

function ownName({ ID, Name }: JobView): string | undefined {
  return Name === ID ? undefined : Name;
}

function summaryOf(job: JobView): string[] {
  const { StateType, Message, Details } = job.State;
  const [{ Engine, Resources }] = job.Tasks;
  return facts([
    ["ID", job.ID],
    ["Name", ownName(job)],
    ["Namespace", job.Namespace],
    ["Version", String(job.Version)],
    ["State", statusLine(StateType, Message)],
    ["Cause", Details && `${Details.ErrorCode} (${Details.FailureType})`],
    ["Hint", Details?.Hint],
    [
      "Type",
      `${job.Type}${isPerNode(job) ? "" : `, count ${job.Count}`}, priority ${job.Priority}`,
    ],
    ["Task", `${Engine.Type}, ${formatLabels(Resources)}`],
    ["Constraints", job.Constraints.map(formatConstraint).join(", ")],
    ["Labels", formatLabels(job.Labels)],
    ["Created", formatTime(job.CreateTime / 1e6)],
  ]);
}

function executionRow({
  ID,
  PartitionIndex,
  NodeID,
  ComputeState,
  RunOutput,
  Inputs,
}: ExecutionView): string[] {
  const exit = RunOutput && RunOutput.ExitCode >= 0 ? String(RunOutput.ExitCode) : "-";
  return [
    shortId(ID),
    String(PartitionIndex),
    NodeID,
    ComputeState.Name,
    exit,
    Inputs ? formatBytes(Inputs.FetchedBytes) : "-",
    Inputs ? formatBytes(Inputs.LocalBytes) : "-",
    ComputeState.Message,
  ];
}

function printSection(title: string, header: string[], rows: string[][]): void {
  if (rows.length > 0) print("", title, ...table([header, ...rows], "  "));
}

function endpointRows({ NodeID, Endpoints = [] }: ExecutionView): string[][] {
  return Endpoints.map(({ Name, Addresses }) => [NodeID, Name, Addresses.join(", ")]);
}

function egressRows({ ID, Egress }: ExecutionView): string[][] {
  if (!Egress) return [];
  const rows = Egress.Hosts.map(
    ({ Host, Connections, Denials, SentBytes, ReceivedBytes, Remedy = "" }) => [
      Host,
      ...[Connections, Denials].map(String),
      ...[SentBytes, ReceivedBytes].map(formatBytes),
      Remedy,
    ],
  );
  const { Connections, Denials } = Egress.Unlisted;
  if (Connections + Denials > 0) rows.push(["others", String(Connections), String(Denials)]);
  return rows.map((row) => [shortId(ID), ...row]);
}

function eventRow({ Time, ExecutionID, Event }: EventView): string[] {
  return [
    formatTime(Time),
    ExecutionID ? shortId(ExecutionID) : "job",
    Event.Details.NewState ?? "",
    Event.Message,
  ];
}
