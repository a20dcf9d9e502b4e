import { shortId, statusLine } from "../../core/model/job.ts";
import { formatConstraint } from "../../core/model/selectors.ts";
import type { EventView, ExecutionView, JobView } from "../../orchestrator/api/views.ts";
import { clientFor } from "../api-client.ts";
import type { ClientFlags, ListFlags, OutputFlags } from "../options.ts";
import { printLog } from "../terminal/log-output.ts";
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
  const reply = await clientFor(flags).job(id, { include: "executions,history" });
  if (flags.output === "json") {
    printJson(reply);
    return;
  }
  print(...summaryOf(reply.Job));
  const executions = reply.Executions?.Items ?? [];
  if (executions.length > 0) {
    const header = ["ID", "PARTITION", "NODE", "STATE", "EXIT", "MESSAGE"];
    print("", "Executions", ...table([header, ...executions.map(executionRow)], "  "));
  }
  print("", "History", ...table((reply.History?.Items ?? []).map(eventRow), "  "));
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
    ["Type", `${job.Type}, count ${job.Count}, priority ${job.Priority}`],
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
}: ExecutionView): string[] {
  const exit = RunOutput && RunOutput.ExitCode >= 0 ? String(RunOutput.ExitCode) : "-";
  return [
    shortId(ID),
    String(PartitionIndex),
    NodeID,
    ComputeState.Name,
    exit,
    ComputeState.Message,
  ];
}

function eventRow({ Time, ExecutionID, Event }: EventView): string[] {
  return [
    formatTime(Time),
    ExecutionID ? shortId(ExecutionID) : "job",
    Event.Details.NewState ?? "",
    Event.Message,
  ];
}
