import { executionMessage } from "../../core/api/execution-message.ts";
import { describeGang } from "../../core/api/gang-members.ts";
import type { EventView, ExecutionView, JobView } from "../../core/api/replies/index.ts";
import { groupBy } from "../../core/base/group-by.ts";
import { formatBytes } from "../../core/base/units.ts";
import { memberName, roleAt } from "../../core/model/gang.ts";
import { shortId, statusLine } from "../../core/model/job.ts";
import { isPerNode } from "../../core/model/job-spec.ts";
import { DEFAULT_QUEUE } from "../../core/model/queue.ts";
import { formatConstraint } from "../../core/model/selectors.ts";
import type { JobsQuery } from "../client/inputs.ts";
import { type ResultFlags, resultsQueryOf } from "../results/selection.ts";
import type { ClientFlags, ListFlags } from "../settings/options.ts";
import { gangSections } from "../terminal/gang.ts";
import { printLog } from "../terminal/log-output.ts";
import { summaryLines } from "../terminal/outcomes.ts";
import { printData, printList, printOutput } from "../terminal/output.ts";
import {
  formatLabels,
  formatTime,
  type Line,
  print,
  printStderr,
  sentence,
} from "../terminal/print.ts";
import { fieldTable, type SparseRow, section, table } from "../terminal/table.ts";
import { clientFor } from "./connect.ts";
import { explainDelays } from "./follow-job.ts";

const EXECUTIONS_SHOWN_MAX = 20;
const EXECUTION_HEADER = [
  "ID",
  "PARTITION",
  "MEMBER",
  "NODE",
  "STATE",
  "EXIT",
  "FETCHED",
  "ON NODE",
  "MESSAGE",
];
const EGRESS_HEADER = [
  "EXECUTION",
  "HOST",
  "CONNECTIONS",
  "DENIED",
  "SENT",
  "RECEIVED",
  "TO ALLOW IT",
];

export async function listJobs(
  flags: ListFlags & Pick<JobsQuery, "queue" | "search" | "state" | "type"> & { jobSet?: string },
): Promise<void> {
  const jobs = await clientFor(flags).jobs(
    {
      labels: flags.labels,
      job_set: flags.jobSet,
      queue: flags.queue,
      search: flags.search,
      state: flags.state,
      type: flags.type,
      reverse: true,
    },
    flags.limit,
  );
  const hasQueues = jobs.some(({ Queue }) => Queue);
  printList(flags, jobs, {
    none: "No jobs.",
    header: ["ID", "NAME", "NAMESPACE", "QUEUE", "TYPE", "STATE", "CREATED"],
    rowOf: (job) => [
      shortId(job.ID),
      ownName(job) ?? "-",
      job.Namespace,
      hasQueues ? (job.Queue ?? DEFAULT_QUEUE) : undefined,
      job.Type,
      job.State.StateType + (job.Warnings ? ", with warnings" : ""),
      formatTime(job.CreateTime / 1e6),
    ],
  });
}

export async function describeJob(id: string, flags: ClientFlags): Promise<void> {
  const client = clientFor(flags);
  const reply = await client.job(id, { include: ["executions", "history"] });
  if (flags.output !== "table") return printData(flags, reply);
  print(...summaryOf(reply.Job));
  if (isPerNode(reply.Job))
    print("", "Nodes", ...summaryLines(await client.outcomeSummary(reply.Job.ID)));

  const executions = reply.Executions?.Items ?? [];
  const isLarge = executions.length > EXECUTIONS_SHOWN_MAX;
  const shown = executions.slice(-EXECUTIONS_SHOWN_MAX);
  const title = isLarge
    ? `The last ${EXECUTIONS_SHOWN_MAX} of ${executions.length} executions`
    : "Executions";
  const rows = shown.map((each) => executionRow(reply.Job, each));
  print(
    ...(reply.Job.Gang
      ? gangSections(reply.Job, executions)
      : section(title, EXECUTION_HEADER, rows)),
    ...section("Images", ["IMAGE", "DIGEST", "EXECUTIONS"], imageRows(shown)),
    ...section("Ports", ["NODE", "NAME", "ADDRESSES"], shown.flatMap(endpointRows)),
    ...section("Egress", EGRESS_HEADER, shown.flatMap(egressRows)),
  );
  const events = (reply.History?.Items ?? []).filter(({ ExecutionID }) => !isLarge || !ExecutionID);
  print(
    "",
    "History",
    ...table((isLarge ? events.slice(-EXECUTIONS_SHOWN_MAX) : events).map(eventRow), "  "),
  );
}

type VersionsFlags = ClientFlags & { allVersions?: boolean };

export async function listExecutions(id: string, flags: VersionsFlags): Promise<void> {
  const client = clientFor(flags);
  const { Job } = await client.job(id);
  const executions = await client.executions(Job.ID, { all_job_versions: flags.allVersions });
  const jobs = flags.allVersions ? await client.versions(Job.ID) : [];
  const jobOf = ({ JobVersion }: ExecutionView): JobView =>
    jobs.find(({ Version }) => Version === JobVersion) ?? Job;
  printList(flags, executions, {
    none: "No executions.",
    header: ["VERSION", ...EXECUTION_HEADER],
    rowOf: (each) => [
      flags.allVersions ? String(each.JobVersion) : undefined,
      ...executionRow(jobOf(each), each),
    ],
  });
}

export async function listHistory(id: string, flags: VersionsFlags): Promise<void> {
  const events = await clientFor(flags).history(id, { all_job_versions: flags.allVersions });
  printList(flags, events, {
    none: "No events.",
    header: ["TIME", "OF", "STATE", "MESSAGE"],
    rowOf: eventRow,
  });
}

export async function listResults(id: string, flags: ClientFlags & ResultFlags): Promise<void> {
  const client = clientFor(flags);
  const { Job } = await client.job(id);
  printList(flags, await client.results(Job, resultsQueryOf(flags)), {
    none: "No results.",
    header: ["EXECUTION", "PARTITION", "MEMBER", "NODE", "TIME", "TYPE", "WHERE"],
    rowOf: ({ ExecutionID, PartitionIndex, NodeID, Time, Type, Params }) => {
      const { URL, PreSignedURL, CID, Bucket, Key } = Params as Partial<Record<string, string>>;
      const where = URL ?? PreSignedURL ?? CID ?? (Bucket ? `s3://${Bucket}/${Key}` : "-");
      return [
        shortId(ExecutionID),
        ...slotCells(Job, PartitionIndex),
        NodeID,
        Job.Trigger && Time,
        Type,
        where,
      ];
    },
  });
}

export async function showNodes(id: string, flags: ClientFlags): Promise<void> {
  printList(flags, await clientFor(flags).outcomes(id), {
    none: "No nodes.",
    header: ["NODE", "STATE", "EXIT", "EXECUTION", "REASON"],
    rowOf: ({ NodeID, State, ExitCode, ExecutionID, Reason }) => [
      NodeID,
      State,
      String(ExitCode ?? "-"),
      shortId(ExecutionID ?? "-"),
      Reason,
    ],
  });
}

export async function showLogs(
  id: string,
  flags: ClientFlags & { follow?: boolean; execution?: string; tail?: boolean },
): Promise<void> {
  const client = clientFor(flags);
  const printing = new AbortController();
  if (flags.follow) void explainDelays(client, id, {}, printing.signal).catch(() => {});
  await printLog(
    client.logs(id, { follow: flags.follow, tail: flags.tail, execution_id: flags.execution }),
  ).finally(() => printing.abort());
  const { ID, State } = (await client.job(id)).Job;
  if (State.StateType === "Completed" || State.StateType === "Running") return;
  printStderr(`${shortId(ID)} ${sentence(statusLine(State.StateType, State.Message))}`);
}

export async function stopJob(id: string, flags: ClientFlags & { reason?: string }): Promise<void> {
  const { EvaluationID } = await clientFor(flags).stop(id, flags.reason);
  printOutput(
    flags,
    { EvaluationID },
    EvaluationID ? `Stopped ${id}.` : `${id} was already stopped.`,
  );
}

function ownName({ ID, Name }: JobView): string | undefined {
  return Name === ID ? undefined : Name;
}

function summaryOf(job: JobView): Line[] {
  const { StateType, Message, Details } = job.State;
  const [{ Engine, Resources }] = job.Tasks;
  return fieldTable([
    ["ID", job.ID],
    ["Name", ownName(job)],
    ["Namespace", job.Namespace],
    ["Version", String(job.Version)],
    ["State", statusLine(StateType, Message)],
    ["Cause", Details && `${Details.ErrorCode} (${Details.FailureType})`],
    ["Hint", Details?.Hint],
    ...(job.Warnings ?? []).map((warning): [string, string] => ["Warning", warning]),
    [
      "Type",
      `${job.Type}${isPerNode(job) || job.Gang ? "" : `, count ${job.Count}`}, priority ${job.Priority}`,
    ],
    ["Queue", job.Queue],
    ["Pool", job.Pool],
    ["Position", job.Position === undefined ? undefined : `${job.Position} among those that wait`],
    ["Preemptible", job.Preemptible ? `with ${job.GracePeriod} to end` : undefined],
    ["Grace period", job.Preemptible ? undefined : job.GracePeriod],
    job.Gang
      ? ["Gang", describeGang(job.Gang, job.Count)]
      : ["Task", `${Engine.Type}, ${formatLabels(Resources)}`],
    [
      "Trigger",
      job.Trigger &&
        ("Cron" in job.Trigger
          ? `${job.Trigger.Cron}, ${job.Trigger.TimeZone}`
          : job.Trigger.MQTT.Topic),
    ],
    ["Job set", job.JobSet],
    ["Constraints", job.Constraints.map(formatConstraint).join(", ")],
    ["Labels", formatLabels(job.Labels)],
    ["Created", formatTime(job.CreateTime / 1e6)],
  ]);
}

/** The cells for the PARTITION and MEMBER columns. A job uses only one of the two. */
function slotCells(job: JobView, partition: number): SparseRow {
  return job.Gang
    ? [undefined, memberName(roleAt(job, partition))]
    : [String(partition), undefined];
}

function executionRow(job: JobView, execution: ExecutionView): SparseRow {
  const { ID, PartitionIndex, NodeID, ComputeState, RunOutput, Inputs } = execution;
  const exit = RunOutput && RunOutput.ExitCode >= 0 ? String(RunOutput.ExitCode) : "-";
  return [
    shortId(ID),
    ...slotCells(job, PartitionIndex),
    NodeID,
    ComputeState.Name,
    exit,
    Inputs ? formatBytes(Inputs.FetchedBytes) : "-",
    Inputs ? formatBytes(Inputs.LocalBytes) : "-",
    executionMessage(execution),
  ];
}

function endpointRows({ NodeID, Endpoints = [] }: ExecutionView): string[][] {
  return Endpoints.map(({ Name, Addresses }) => [NodeID, Name, Addresses.join(", ")]);
}

/** One row for each image that ran. Several rows with one name mean that nodes ran different images. */
function imageRows(executions: ExecutionView[]): string[][] {
  const images = executions.flatMap(({ Image }) =>
    Image ? [[Image.Name, Image.Digest ?? `none (local, ID ${Image.ID})`]] : [],
  );
  return [...groupBy(images, String).values()].map((same) => [
    ...(same[0] ?? []),
    String(same.length),
  ]);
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
  if (Connections + Denials > 0)
    rows.push(["others", String(Connections), String(Denials), "", "", ""]);
  return rows.map((row) => [shortId(ID), ...row]);
}

function eventRow({ Time, ExecutionID, By, Event }: EventView): string[] {
  const message = By === undefined ? Event.Message : `${Event.Message}, by ${By}`;
  const hint = ExecutionID && Event.Details.Hint;
  return [
    formatTime(Time),
    ExecutionID ? shortId(ExecutionID) : "job",
    Event.Details.NewState ?? "",
    hint ? `${sentence(message)} Hint: ${hint}` : message,
  ];
}
